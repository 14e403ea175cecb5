// Cooperative contexts: `start_at` prepares one on a given stack, and `switch_context` swaps two.
// x86-64 has a few instructions of its own, because ucontext makes a system call at every switch.
#pragma once

#include <cstddef>

#if defined(__x86_64__) && !defined(EMULATOR_PORTABLE_FIBERS)

struct Context {
  void* stack_pointer;
  void (*resume_at)();
  void* frame_pointer;
};

inline void start_at(Context& context, char* stack, size_t size, void (*body)()) {
  // A function expects a return address on a 16-byte-aligned stack; a null one ends a debugger's backtrace.
  void** top = reinterpret_cast<void**>(stack + size) - 1;
  *top = nullptr;
  context = {top, body, nullptr};
}

// The clobber list makes the compiler save the callee-saved registers; the call boundary covers the rest.
__attribute__((noipa)) static void switch_context(Context* from, Context* to) {
  asm volatile(
      "lea 1f(%%rip), %%rax\n"
      "mov %%rsp, 0(%0)\n"
      "mov %%rax, 8(%0)\n"
      "mov %%rbp, 16(%0)\n"
      "mov 0(%1), %%rsp\n"
      "mov 16(%1), %%rbp\n"
      "jmp *8(%1)\n"
      "1:"
      : "+D"(from), "+S"(to)
      :
      : "rax", "rbx", "r12", "r13", "r14", "r15", "memory", "cc");
}

#else

#include <ucontext.h>

using Context = ucontext_t;

inline void start_at(Context& context, char* stack, size_t size, void (*body)()) {
  getcontext(&context);
  context.uc_stack.ss_sp = stack;
  context.uc_stack.ss_size = size;
  context.uc_link = nullptr;
  makecontext(&context, body, 0);
}

inline void switch_context(Context* from, Context* to) { swapcontext(from, to); }

#endif
