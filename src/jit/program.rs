//! One module in this process's memory.
//!
//! A page is never writable and executable at once: the image is linked in writable memory, whose code and constants
//! are then protected before anything runs.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::{OnceLock, PoisonError, RwLock};

use hardie_emit::{Host, Image, Placed};
use hardie_ir::{Bodies, Error, Global, Module};
use hashbrown::HashMap;

use super::mapping::Mapping;
use super::thread_locals::{ThreadLocals, find_thread_local};
use super::tools::{self, Announcement};
use crate::back_end::BackEnd;
use crate::timing::{Clock, Stage};
use crate::{Options, Times};

/// Searched in order, after the process itself. Each is opened when it is first needed, if it is installed.
const LIBRARIES: [&CStr; 4] = [c"libm.so.6", c"libgcc_s.so.1", c"libstdc++.so.6", c"libatomic.so.1"];

/// Shared while a program is unloaded, which takes locks in the C library. A process that forks just then leaves its
/// child those locks forever, so whoever forks takes this alone.
pub(crate) static UNLOADING: RwLock<()> = RwLock::new(());

type Resolver<'a> = &'a mut dyn FnMut(&[u8]) -> Option<*const c_void>;

type Words = *const *const c_char;

/// Calls a constructor or `main` as glibc does, from a frame that ends the stack. So an exception that leaves it
/// terminates, and `pthread_exit` unwinds no frame of Rust.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn enter(count: c_int, arguments: Words, environment: Words, function: u64) -> c_int {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "push rax",
        "call rcx",
        "pop rcx",
        "ret",
        ".cfi_endproc"
    )
}

#[cfg(not(target_arch = "x86_64"))]
unsafe extern "C" fn enter(_: c_int, _: Words, _: Words, _: u64) -> c_int {
    unreachable!("no program is loaded here")
}

unsafe extern "C" {
    static environ: Words;
    fn __register_frame(entries: *const c_void);
    fn __deregister_frame(entries: *const c_void);
    fn __cxa_atexit(function: *const c_void, argument: *const c_void, handle: *const c_void) -> c_int;
    fn __cxa_finalize(handle: *const c_void);
}

/// Compiles a module of LLVM text or bitcode, and links it against [`host_symbol`]. None of its code runs yet.
///
/// ```
/// let source = "define i32 @twice(i32 %x) {\n  %y = add i32 %x, %x\n  ret i32 %y\n}";
/// let program = hardie::jit::load(source.as_bytes(), &hardie::Options::default())?;
/// // SAFETY: the function has this type, and is not called after the program is dropped.
/// let twice: extern "C" fn(i32) -> i32 = unsafe { std::mem::transmute(program.symbol("twice").unwrap()) };
/// assert_eq!(twice(21), 42);
/// # Ok::<(), hardie::Error>(())
/// ```
pub fn load(input: &[u8], options: &Options) -> Result<Program, Error> {
    let clock = Clock::new(options.optimizer.time_passes);
    let (mut module, bodies) = clock.run(Stage::Scan, || hardie_reader::read(input, &options.reader))?;
    compile(&mut module, &bodies, options, clock, &mut host_symbol)
}

/// Compiles a module whose valid `bodies` come from anywhere. `resolve` gives the address of each symbol that it imports,
/// as [`host_symbol`] does. None of its code runs yet.
pub fn load_module(
    mut module: Module,
    bodies: &dyn Bodies,
    options: &Options,
    mut resolve: impl FnMut(&[u8]) -> Option<*const c_void>,
) -> Result<Program, Error> {
    compile(&mut module, bodies, options, Clock::new(options.optimizer.time_passes), &mut resolve)
}

pub(super) fn compile(
    module: &mut Module,
    bodies: &dyn Bodies,
    options: &Options,
    clock: Clock,
    resolve: Resolver,
) -> Result<Program, Error> {
    if !cfg!(all(target_arch = "x86_64", target_os = "linux")) {
        return Err(Error::unsupported("loading code anywhere but on x86-64 Linux"));
    }
    let (back_end, done) = BackEnd::compile_for_loading(module, bodies, options, clock)?;
    let map = || {
        let image = Image::new(module, &done.live, &done.functions, &back_end.emit)?;
        let mut program = Program::map(module, &image, options, resolve)?;
        if !module.debug.units.is_empty() {
            let mut object = hardie_emit::write_object(module, &done.live, &done.functions, &back_end.emit)?;
            image.place_object(&mut object, program.memory.base as u64);
            program.announcement = Some(Announcement::new(object));
        }
        Ok::<_, Error>(program)
    };
    let mut program = back_end.clock.run(Stage::Write, map)?;
    (program.printed, program.times) = (done.printed, back_end.clock.into_times(done.times));
    Ok(program)
}

/// The address of the symbol `name` in this process, or in the usual libraries of C and C++.
pub fn host_symbol(name: &[u8]) -> Option<*const c_void> {
    static HANDLES: [OnceLock<usize>; LIBRARIES.len()] = [const { OnceLock::new() }; LIBRARIES.len()];
    let name = CString::new(name).ok()?;
    let opened = HANDLES.iter().zip(LIBRARIES).filter_map(|(handle, library)| {
        // SAFETY: the name ends in a zero, and the system's own libraries are safe to initialize.
        let handle = *handle.get_or_init(|| unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY) } as usize);
        (handle != 0).then_some(handle as *mut c_void)
    });
    // SAFETY: the name ends in a zero, and the handles are never closed.
    let look_up = |handle| NonNull::new(unsafe { libc::dlsym(handle, name.as_ptr()) });
    std::iter::once(libc::RTLD_DEFAULT).chain(opened).find_map(look_up).map(|address| address.as_ptr().cast_const())
}

/// A module in this process's memory. Dropping it runs its exit handlers and destructors, and unmaps it.
pub struct Program {
    /// What `print_after` and bisection printed.
    pub printed: String,
    /// Empty unless `time_passes` is set.
    pub times: Times,
    symbols: HashMap<Box<[u8]>, (Global, u64)>,
    resolvers: Vec<(u64, u64)>,
    constructors: Vec<u64>,
    destructors: Vec<u64>,
    frames: Option<u64>,
    is_started: bool,
    /// What `argv` points to.
    arguments: Vec<CString>,
    argument_pointers: Vec<usize>,
    /// Set if it has debug information.
    announcement: Option<Announcement>,
    _thread_locals: Option<Box<ThreadLocals>>,
    memory: Mapping,
}

impl Program {
    fn map(module: &Module, image: &Image, options: &Options, resolve: Resolver) -> Result<Program, Error> {
        let memory = Mapping::new(image.size, image.align.bytes() as usize)?;
        let template = &image.thread_template;
        let thread_locals = (template.size > 0).then(|| ThreadLocals::new(memory.base, template)).transpose()?;
        let host = Host {
            base: memory.base as u64,
            thread_module: thread_locals.as_deref().map_or(0, |locals| ptr::from_ref(locals) as u64),
            resolve: &mut |name| match name {
                b"__tls_get_addr" => Some(find_thread_local as *const c_void as u64),
                _ => resolve(name).map(|address| address as u64),
            },
        };
        // SAFETY: the mapping is this large, writable and zeroed, and nothing else refers to its bytes yet.
        let linked = image.link(unsafe { slice::from_raw_parts_mut(memory.base as *mut u8, image.size) }, host)?;
        memory.protect(&image.code, libc::PROT_READ | libc::PROT_EXEC)?;
        memory.protect(&image.read_only, libc::PROT_READ)?;
        if options.perf_map {
            tools::tell_perf(module, &linked.symbols)?;
        }
        if let Some(frames) = linked.frames {
            // SAFETY: the entries end in a zero length, and stay mapped until `drop` has withdrawn them.
            unsafe { __register_frame(frames as *const c_void) };
        }
        let named =
            |symbol: &Placed| (module.globals[symbol.global].name.as_slice().into(), (symbol.global, symbol.address));
        Ok(Program {
            printed: String::new(),
            times: Times::default(),
            symbols: linked.symbols.iter().map(named).collect(),
            resolvers: linked.resolvers,
            constructors: linked.constructors,
            destructors: linked.destructors,
            frames: linked.frames,
            is_started: false,
            arguments: Vec::new(),
            argument_pointers: vec![0],
            announcement: None,
            _thread_locals: thread_locals,
            memory,
        })
    }

    /// The address of the function or variable `name`, which is valid until the program is dropped. Thread-local
    /// variables have none, nor has what the optimizer removed.
    pub fn symbol(&self, name: impl AsRef<[u8]>) -> Option<*const c_void> {
        self.symbols.get(name.as_ref()).map(|&(_, address)| address as *const c_void)
    }

    /// Each symbol's name, global and address.
    pub(super) fn symbols(&self) -> impl Iterator<Item = (&[u8], Global, u64)> {
        self.symbols.iter().map(|(name, &(global, address))| (&**name, global, address))
    }

    /// Whether it has work for [`Program::start`].
    pub(super) fn needs_start(&self) -> bool {
        !(self.resolvers.is_empty() && self.constructors.is_empty() && self.destructors.is_empty())
    }

    /// Resolves the module's ifuncs and runs its constructors, unless that is done. A module that has either needs this
    /// before any of its functions is called.
    ///
    /// # Safety
    ///
    /// The module's code runs, now and on drop, and may do anything. It must leave no thread or callback behind that
    /// outlives the program, other than exit handlers.
    pub unsafe fn start(&mut self) {
        if std::mem::replace(&mut self.is_started, true) {
            return;
        }
        for &(slot, resolver) in &self.resolvers {
            // SAFETY: a resolver takes nothing and returns an address, and the slot is an aligned word of writable data.
            unsafe { *(slot as *mut u64) = std::mem::transmute::<u64, unsafe extern "C" fn() -> u64>(resolver)() };
        }
        // As exit handlers they run last to first, after those that the program adds, however it ends.
        for &destructor in &self.destructors {
            // SAFETY: `drop` runs the handlers of this handle before it unmaps them.
            unsafe { __cxa_atexit(destructor as *const c_void, ptr::null(), self.handle()) };
        }
        for &constructor in &self.constructors {
            // SAFETY: the caller vouches for the code.
            unsafe { self.call(constructor) };
        }
    }

    /// Starts the program and calls its `main` with `arguments`, the first of which is the program's name.
    ///
    /// # Safety
    ///
    /// As for [`Program::start`].
    pub unsafe fn run_main(&mut self, arguments: Vec<CString>) -> Result<c_int, Error> {
        let main = self.symbol("main").ok_or_else(|| Error::new("the module has no function `main`"))?;
        self.arguments = arguments;
        self.argument_pointers = self.arguments.iter().map(|argument| argument.as_ptr() as usize).chain([0]).collect();
        // SAFETY: the caller vouches for the code.
        unsafe {
            self.start();
            Ok(self.call(main as u64))
        }
    }

    /// Calls a constructor or `main`, either of which may ignore its arguments.
    unsafe fn call(&self, function: u64) -> c_int {
        let (count, arguments) = (self.arguments.len() as c_int, self.argument_pointers.as_ptr().cast());
        // SAFETY: the caller vouches for the code. The arguments end in a null pointer, and live as long as the program.
        unsafe { enter(count, arguments, environ, function) }
    }

    /// Its `__dso_handle`.
    fn handle(&self) -> *const c_void {
        self.memory.base as *const c_void
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _no_fork = UNLOADING.read().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: only code that the user chose to run can have added handlers, and it is still mapped.
        unsafe { __cxa_finalize(self.handle()) };
        if let Some(frames) = self.frames {
            // SAFETY: `map` registered them.
            unsafe { __deregister_frame(frames as *const c_void) };
        }
    }
}
