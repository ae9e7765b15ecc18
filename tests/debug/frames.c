// Traps after every instruction, and checks that the unwinder then finds the caller and its registers.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

long subject(long);
// It calls `subject` with known values in the registers that calls preserve, and with the trap flag set.
void traced(long);
extern char traced_return[];
__asm__(".text\n.globl traced, traced_return\ntraced: .cfi_startproc\n.cfi_undefined %rip\n"
        "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15; push %rax\n"
        "mov $103, %ebx; mov $106, %ebp; mov $112, %r12d; mov $113, %r13d; mov $114, %r14d; mov $115, %r15d\n"
        "pushfq; orq $256, (%rsp); popfq; call subject\n"
        "traced_return: pushfq; andq $-257, (%rsp); popfq\n"
        "pop %rax; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n.cfi_endproc\ntraced_end:");
extern char traced_end[];

static long steps, failures;

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *found) {
  static const int preserved[] = {3, 6, 12, 13, 14, 15};
  if (_Unwind_GetIP(context) != (_Unwind_Ptr)traced_return) return _URC_NO_REASON;
  *(int *)found = 1;
  for (int index = 0; index < 6; index++) *(int *)found &= _Unwind_GetGR(context, preserved[index]) == 100u + preserved[index];
  return _URC_END_OF_STACK;
}

static void trapped(int signal, siginfo_t *info, void *context) {
  char *at = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
  if (at >= (char *)traced && at < traced_end) return;
  int found = 0;
  _Unwind_Backtrace(visit, &found);
  steps++;
  if (!found && !failures++) printf("lost at subject%+ld\n", at - (char *)subject);
}

int main(void) {
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = trapped, .sa_flags = SA_SIGINFO}, 0);
  for (long argument = 0; argument < 12; argument++) traced(argument);
  printf("%ld\n", steps);
  return failures != 0;
}
