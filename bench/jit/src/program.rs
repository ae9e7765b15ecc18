//! The function that both compilers build: `fn(cells: *mut i64, seed: i64) -> i64`, over a few variables.

pub const VARIABLES: usize = 4;
pub const CELLS: usize = 16;

#[derive(Clone, Copy)]
pub enum Operation {
    Add,
    Sub,
    Mul,
    Xor,
}

/// What happens to one variable. The numbers are other variables, unless they are named.
#[derive(Clone, Copy)]
pub enum Step {
    Combine(Operation, usize),
    Rotate {
        bits: i64,
    },
    AddCell {
        cell: usize,
    },
    Store {
        cell: usize,
    },
    /// Subtracts the other if that is less, and else adds it, in two blocks.
    Branch(usize),
}

impl Step {
    /// How many instructions it takes, without constants, addresses and phis.
    fn length(self) -> usize {
        match self {
            Step::Combine(..) | Step::Rotate { .. } | Step::Store { .. } => 1,
            Step::AddCell { .. } => 2,
            Step::Branch(_) => 6,
        }
    }
}

pub type Program = [(usize, Step)];

/// Steps that make a function of exactly `length` instructions. One starts each variable, and one ends it.
pub fn generate(length: usize) -> Vec<(usize, Step)> {
    let mut state = 1_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    let (mut steps, mut left) = (Vec::new(), length - 2 * VARIABLES);
    while left > 0 {
        let target = below(VARIABLES);
        let other = (target + 1 + below(VARIABLES - 1)) % VARIABLES;
        let step = match steps.len() % 12 {
            1 | 7 => Step::AddCell { cell: below(CELLS) },
            2 => Step::Branch(other),
            4 | 10 => Step::Store { cell: below(CELLS) },
            5 | 9 => Step::Rotate { bits: 1 + below(63) as i64 },
            _ => Step::Combine([Operation::Add, Operation::Sub, Operation::Mul, Operation::Xor][below(4)], other),
        };
        let step = if step.length() <= left { step } else { Step::Combine(Operation::Add, other) };
        left -= step.length();
        steps.push((target, step));
    }
    steps
}

/// What the function returns.
pub fn evaluate(program: &Program, cells: &mut [i64; CELLS], seed: i64) -> i64 {
    let mut values: [i64; VARIABLES] = std::array::from_fn(|index| seed + 1 + index as i64);
    for &(target, step) in program {
        let own = values[target];
        values[target] = match step {
            Step::Combine(Operation::Sub, other) => own.wrapping_sub(values[other]),
            Step::Combine(Operation::Mul, other) => own.wrapping_mul(values[other]),
            Step::Combine(Operation::Xor, other) => own ^ values[other],
            Step::Branch(other) if values[other] < own => own.wrapping_sub(values[other]),
            Step::Combine(Operation::Add, other) | Step::Branch(other) => own.wrapping_add(values[other]),
            Step::Rotate { bits } => own.rotate_left(bits as u32),
            Step::AddCell { cell } => own.wrapping_add(cells[cell]),
            Step::Store { cell } => {
                cells[cell] = own;
                own
            }
        };
    }
    values.into_iter().fold(0, |all, value| all ^ value)
}

pub trait Compiler {
    /// Builds, compiles and calls the function under a new `name`.
    fn run(&mut self, name: &str, program: &Program, cells: &mut [i64; CELLS], seed: i64) -> i64;
}
