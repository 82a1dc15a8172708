// Runs a kernel: blocks in turn, and a block's threads as fibers that switch at each barrier.
#define _GNU_SOURCE
#include "device.h"

#include <dlfcn.h>
#include <fenv.h>
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

enum { WARP = 32, MOST_THREADS = 1024, STACK = 1 << 16, MOST_SHARED = 48 << 10, PAGE = 256 };
enum Fault { NONE, OUTSIDE, MISALIGNED, OUTSIDE_SHARED, DIVERGED, TRAPPED };

struct Launch {  // as in kernels.py
  void (*kernel)(char **);
  char **arguments;
  struct Triple grid, block;
  u32 static_bytes, shared_bytes, has_barriers, backwards;
  u64 base, size;  // of the GPU's addresses
  u16 *usable;     // how many bytes of each page are allocated
  u64 culprit, busiest;  // the most accesses of global memory that one block has made
};

struct Triple tid, ntid, ctaid, nctaid;
u32 dynamic_shared;
_Alignas(64) char shared_memory[MOST_SHARED];
static struct Launch *now;
static jmp_buf escape;
static u64 accesses;

static _Noreturn void fail(enum Fault fault, u64 culprit) {
  now->culprit = culprit;
  longjmp(escape, fault);
}

void trap(void) { fail(TRAPPED, 0); }

// Memory

void *in_global(u64 address, u32 size) {
  const u64 offset = address - now->base;
  accesses++;
  Dl_info module;  // a kernel's own tables lie in its library
  if (offset < now->size ? offset % PAGE + size > now->usable[offset / PAGE]
                         : !dladdr((void *)address, &module))
    fail(OUTSIDE, address);
  if (address & (size - 1)) fail(MISALIGNED, address);
  return (void *)address;
}

void *in_shared(u32 offset, u32 size) {
  if ((u64)offset + size > now->shared_bytes) fail(OUTSIDE_SHARED, offset);
  if (offset & (size - 1)) fail(MISALIGNED, offset);
  return shared_memory + offset;
}

void *anywhere(u64 address, u32 size) {
  if (address - (u64)__builtin_frame_address(0) < STACK) return (void *)address;
  const u64 offset = address - (u64)shared_memory;
  return offset < MOST_SHARED ? in_shared(offset, size) : in_global(address, size);
}

// Threads

enum { DONE = -2, AT_WARP = -1, READY };  // or the line of the barrier where it waits
static struct Fiber { void *stack; int state; u32 offered; } fibers[MOST_THREADS], *fiber;
static _Alignas(16) char stacks[MOST_THREADS][STACK + 64];
static void *scheduler;

// `swapcontext` would make a system call each time.
void switch_stacks(void **save, void *resume);
asm(".text; switch_stacks:"
    "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15;"
    "mov %rsp, (%rdi); mov %rsi, %rsp;"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");

static void wait_as(int state) {
  fiber->state = state;
  switch_stacks(&fiber->stack, scheduler);
}

static void run_fiber(void) {
  now->kernel(now->arguments);
  wait_as(DONE);
}

void barrier(int line) { wait_as(line); }

u32 shuffle(enum Shuffle mode, u32 value, u32 other, u32 bounds, u64 *is_valid) {
  const int lane = (fiber - fibers) % WARP, segment = bounds >> 8 & 31, by = other & 31;
  const int first = lane & segment, last = first | (bounds & 31 & ~segment);
  const int sources[] = {lane - by, lane + by, lane ^ by, first | (by & ~segment)};
  fiber->offered = value;
  wait_as(AT_WARP);
  *is_valid = mode == up ? sources[mode] >= last : sources[mode] <= last;
  if (*is_valid) value = fiber[sources[mode] - lane].offered;
  wait_as(AT_WARP);
  return value;
}

u32 ballot(u32 vote) {
  const struct Fiber *warp = fiber - (fiber - fibers) % WARP;
  u32 votes = 0;
  fiber->offered = vote;
  wait_as(AT_WARP);
  for (int lane = 0; lane < WARP; lane++) votes |= (warp[lane].offered & 1) << lane;
  wait_as(AT_WARP);
  return votes;
}

static u32 volume(struct Triple sizes) { return sizes.x * sizes.y * sizes.z; }
static u32 in_turn(u32 turn, u32 count) { return now->backwards ? count - 1 - turn : turn; }

static struct Triple unravel(u32 number, struct Triple sizes) {
  if (number < sizes.x) return (struct Triple){number, 0, 0};
  return (struct Triple){number % sizes.x, number / sizes.x % sizes.y, number / sizes.x / sizes.y};
}

// Runs until each of the warp's threads has ended, or waits for the whole block.
static void run_warp(u32 first) {
  for (int again = 1; again;) {
    again = 0;
    for (u32 turn = 0; turn < WARP; turn++) {
      fiber = fibers + first + in_turn(turn, WARP);
      if (fiber->state != READY && fiber->state != AT_WARP) continue;
      tid = unravel(fiber - fibers, ntid);
      switch_stacks(&scheduler, fiber->stack);
      again |= fiber->state == AT_WARP;
    }
  }
}

static void run_block_of_fibers(u32 threads) {
  const u32 warps = (threads + WARP - 1) / WARP;
  for (u32 thread = 0; thread < warps * WARP; thread++) {
    void **top = (void **)(stacks[thread] + sizeof stacks[0]) - 2;
    *top = run_fiber;
    fibers[thread] = (struct Fiber){top - 6, thread < threads ? READY : DONE, 0};
  }
  for (int line = READY; line != DONE;) {
    for (u32 turn = 0; turn < warps; turn++) run_warp(in_turn(turn, warps) * WARP);
    line = DONE;
    for (u32 thread = 0; thread < threads; thread++) {
      if (fibers[thread].state == DONE) continue;  // nobody waits for a thread that has ended
      if (line != DONE && fibers[thread].state != line) fail(DIVERGED, thread);
      line = fibers[thread].state, fibers[thread].state = READY;
    }
  }
}

enum Fault run(struct Launch *launch) {
  now = launch, ntid = launch->block, nctaid = launch->grid, dynamic_shared = launch->static_bytes;
  const enum Fault fault = setjmp(escape);
  if (fault) return fault;
  const u32 blocks = volume(nctaid), threads = volume(ntid);
  for (u32 block = 0; block < blocks; block++) {
    ctaid = unravel(in_turn(block, blocks), nctaid);
    memset(shared_memory, 0xff, launch->shared_bytes);  // NaN, for whoever reads before writing
    accesses = 0;
    if (launch->has_barriers) run_block_of_fibers(threads);
    else
      for (u32 turn = 0; turn < threads; turn++) {
        tid = unravel(in_turn(turn, threads), ntid);
        launch->kernel(launch->arguments);
      }
    if (accesses > launch->busiest) launch->busiest = accesses;
  }
  return NONE;
}

// Arithmetic that C has no operator for

#define ROUNDED(Type, expression)                                          \
  fesetround((int[]){FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO}[mode]); \
  volatile Type result = expression;                                       \
  fesetround(FE_TONEAREST);                                                \
  return result;

float fma_f32(enum Rounding mode, float a, float b, float c) { ROUNDED(float, fmaf(a, b, c)) }
double fma_f64(enum Rounding mode, double a, double b, double c) { ROUNDED(double, fma(a, b, c)) }
float narrowed(enum Rounding mode, volatile long double x) { ROUNDED(float, x) }

// Rounds to a float of 16 bits, of which `digits` are for the fraction.
static u64 of_half(double x, int digits) {
  const int bias = (1 << (14 - digits)) - 1, infinity = (2 * bias + 1) << digits;
  if (isnan(x)) return 0x7fff;
  const int exponent = fmin(fmax(logb(x), 1 - bias), bias + 1);
  const double size = rint(ldexp(fabs(x), digits - exponent)) + ((exponent + bias - 1) << digits);
  return !!signbit(x) << 15 | (int)fmin(size, infinity);
}

u64 of_f16(double x) { return of_half(x, 10); }
u64 of_bf16(double x) { return of_half(x, 7); }

float as_f16(u64 bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                     : exponent     ? ldexpf(1024 + fraction, exponent - 25)
                                    : ldexpf(fraction, -24);
  return bits & 0x8000 ? -size : size;
}

u64 saturated(double x, int bits, int is_signed) {
  const double top = ldexp(1, bits - is_signed), bottom = is_signed ? -top : 0;
  if (isnan(x)) return bits == 64 ? 1ull << 63 : 0;
  return x >= top ? ~0ull >> (64 - bits + is_signed) : x < 0 ? (s64)fmax(x, bottom) : (u64)x;
}

u32 permuted(u32 low, u32 high, u32 selector) {
  u32 result = 0;
  for (int place = 0; place < 4; place++, selector >>= 4) {
    const s8 byte = ((u64)high << 32 | low) >> 8 * (selector & 7);
    result |= (u32)(u8)(selector & 8 ? byte >> 7 : byte) << 8 * place;
  }
  return result;
}

u64 bit_field(u64 x, u32 start, u32 length, int bits, int is_signed) {
  if (!length) return 0;
  const u64 shifted = is_signed ? (u64)((s64)x >> (start < 63 ? start : 63))
                                : start < bits ? x >> start : 0;
  const int spare = length < 64 ? 64 - length : 0;
  return is_signed ? (u64)((s64)(shifted << spare) >> spare) : shifted << spare >> spare;
}

u64 with_bit_field(u64 field, u64 x, u32 start, u32 length) {
  if (start > 63) return x;
  const u64 mask = (length < 64 ? (1ull << length) - 1 : ~0ull) << start;
  return (x & ~mask) | (field << start & mask);
}
