// Steps through unwinding.ll with the trap flag, and at each instruction unwinds to `stepped`, whose registers are known.
#include <assert.h>
#include <signal.h>
#include <stdio.h>
#include <unwind.h>

void subject(long way), stepped(long way);
extern const char stepped_return[];
void consume(void *memory) { (void)memory; }

// Puts its DWARF number in each register that calls preserve.
__asm__(".pushsection .text\n"
        "stepped: push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15; push %rax\n"
        "mov $3, %ebx; mov $6, %ebp; mov $12, %r12d; mov $13, %r13d; mov $14, %r14d; mov $15, %r15d\n"
        "pushf; orl $0x100, (%rsp); popf\n"
        "call *subject@GOTPCREL(%rip)\n"
        "stepped_return: pushf; andl $~0x100, (%rsp); popf\n"
        "pop %rax; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n"
        ".popsection");

static volatile int steps, arrivals;

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *unused) {
    if (_Unwind_GetIP(frame) == (_Unwind_Ptr)stepped_return) {
        static const int preserved[] = {3, 6, 12, 13, 14, 15};
        for (int index = 0; index < 6; index++) assert(_Unwind_GetGR(frame, preserved[index]) == preserved[index]);
        arrivals++;
    }
    return _URC_NO_REASON;
}

static void on_step(int signal, siginfo_t *info, void *unused) {
    static int is_inside;
    is_inside = info->si_addr == (void *)subject || (is_inside && info->si_addr != stepped_return);
    if (is_inside) {
        steps++;
        _Unwind_Backtrace(visit, 0);
    }
}

int main(void) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, 0);
    for (long way = 0; way < 3; way++) stepped(way);
    assert(steps > 200 && arrivals == steps);
    puts("hello");
}
