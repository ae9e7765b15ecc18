// toy/examples/machine.toy in C.

#include <string.h>

#include "toy.h"

typedef struct {
  enum { Push, Load, Store, Add, Multiply, Halve, Odd, Less, Jump, JumpUnless, Halt } tag;
  long operand;
} Instruction;

typedef ARRAY(Instruction) Code;
typedef ARRAY(long) Numbers;

static long execute(Code code, Numbers variables) {
  Numbers stack = {allocate(16, sizeof(long)), 16};
  for (long top = -1, next = 0, steps = 1;; steps++) {
    Instruction instruction = AT(code, next++);
    switch (instruction.tag) {
    case Push: top++; AT(stack, top) = instruction.operand; break;
    case Load: top++; AT(stack, top) = AT(variables, instruction.operand); break;
    case Store: AT(variables, instruction.operand) = AT(stack, top); top--; break;
    case Add: top--; AT(stack, top) += AT(stack, top + 1); break;
    case Multiply: top--; AT(stack, top) *= AT(stack, top + 1); break;
    case Halve: AT(stack, top) /= 2; break;
    case Odd: AT(stack, top) &= 1; break;
    case Less: top--; AT(stack, top) = AT(stack, top) < AT(stack, top + 1); break;
    case Jump: next = instruction.operand; break;
    case JumpUnless: if (AT(stack, top) == 0) next = instruction.operand; top--; break;
    case Halt: return steps;
    default: __builtin_unreachable();
    }
  }
}

enum { START, NUMBER, TOTAL };

int main(int words, char **arguments) {
  long limit = words > 1 ? atol(arguments[1]) : 100000;
  Instruction program[] = {
      {Load, START}, {Push, limit}, {Less}, {JumpUnless, 31},
      {Load, START}, {Push, 1}, {Add}, {Store, START}, {Load, START}, {Store, NUMBER},
      {Push, 1}, {Load, NUMBER}, {Less}, {JumpUnless, 0},
      {Load, TOTAL}, {Push, 1}, {Add}, {Store, TOTAL},
      {Load, NUMBER}, {Load, NUMBER}, {Odd}, {JumpUnless, 28},
      {Push, 3}, {Multiply}, {Push, 1}, {Add}, {Store, NUMBER}, {Jump, 10},
      {Halve}, {Store, NUMBER}, {Jump, 10},
      {Halt},
  };
  long length = sizeof program / sizeof *program;
  Code code = {memcpy(allocate(length, sizeof *program), program, sizeof program), length};
  Numbers variables = {allocate(3, sizeof(long)), 3};
  long steps = execute(code, variables);
  printf("%ld steps of Collatz in %ld instructions\n", AT(variables, TOTAL), steps);
}
