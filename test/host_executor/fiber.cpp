#include "fiber.h"

#include <algorithm>
#include <cstdint>

// Pushes the callee-saved registers, saves the stack pointer in `*from`, and pops those of `to`.
extern "C" void bten_switch_stack(void** from, void* to);

namespace bten::executor {
namespace {

// A frame of bten_switch_stack, in words, and the word that it returns through.
#if defined(__x86_64__)
constexpr int kFrame = 8, kReturn = 6;
asm(R"(
  .pushsection .text
  .globl bten_switch_stack
  .hidden bten_switch_stack
bten_switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .popsection
)");
#elif defined(__aarch64__)
constexpr int kFrame = 20, kReturn = 11;
asm(R"(
  .pushsection .text
  .globl bten_switch_stack
  .hidden bten_switch_stack
bten_switch_stack:
  stp x19, x20, [sp, -160]!
  stp x21, x22, [sp, 16]; stp x23, x24, [sp, 32]; stp x25, x26, [sp, 48]
  stp x27, x28, [sp, 64]; stp x29, x30, [sp, 80]
  stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x21, x22, [sp, 16]; ldp x23, x24, [sp, 32]; ldp x25, x26, [sp, 48]
  ldp x27, x28, [sp, 64]; ldp x29, x30, [sp, 80]
  ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]
  ldp x19, x20, [sp], 160
  ret
  .popsection
)");
#else
#error "the host executor switches stacks on x86-64 and AArch64 only"
#endif

}  // namespace

void Fiber::restart(void (*body)()) {
  auto* frame = reinterpret_cast<uintptr_t*>(stack_.get() + kStackBytes) - kFrame;
  std::fill_n(frame, kFrame, 0);
  frame[kReturn] = reinterpret_cast<uintptr_t>(body);
  own_ = frame;
}

void Fiber::resume() {
  bten_switch_stack(&caller_, own_);
}

void Fiber::suspend() {
  bten_switch_stack(&own_, caller_);
}

}  // namespace bten::executor
