// Runs CUDA kernels on the CPU: blocks in turn, and a block's threads as fibers that switch at
// each barrier.
#include <math.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(threads)

static struct { unsigned x; } threadIdx, blockIdx;

template <class To, class From> static To bits(From x) { To y; memcpy(&y, &x, sizeof y); return y; }
static int __float_as_int(float x) { return bits<int>(x); }
static float __int_as_float(unsigned x) { return bits<float>(x); }
static double __longlong_as_double(unsigned long long x) { return bits<double>(x); }
template <class T> static T atomicAdd(T* at, T x) { T old = *at; *at += x; return old; }
template <class T> static T atomicCAS(T* at, T expected, T x) {
  T old = *at;
  if (old == expected) *at = x;
  return old;
}
static double erfinv(double y) {
  if (!(fabs(y) < 1)) return fabs(y) == 1 ? y * INFINITY : NAN;
  double x = 0;
  for (int step = 0; step < 60; step++) x -= (erf(x) - y) * sqrt(M_PI) / 2 * exp(x * x);
  return x;
}
static float erfinvf(float y) { return erfinv(y); }

enum { MOST_THREADS = 1024, STACK = 1 << 16 };
static ucontext_t scheduler, fibers[MOST_THREADS];
static char stacks[MOST_THREADS][STACK];
static bool finished[MOST_THREADS], in_fiber, diverged;
static void (*kernel)(void**);
static void** arguments;

static void __syncthreads() {
  if (in_fiber) swapcontext(&fibers[threadIdx.x], &scheduler);
  else diverged = true;
}

static void run_fiber() {
  kernel(arguments);
  finished[threadIdx.x] = true;
}

static void resume(unsigned thread, bool from_start) {
  if (from_start) {
    getcontext(&fibers[thread]);
    fibers[thread].uc_stack.ss_sp = stacks[thread];
    fibers[thread].uc_stack.ss_size = STACK;
    fibers[thread].uc_link = &scheduler;
    makecontext(&fibers[thread], run_fiber, 0);
    finished[thread] = false;
  }
  threadIdx.x = thread;
  in_fiber = true;
  swapcontext(&scheduler, &fibers[thread]);
  in_fiber = false;
}

// Returns whether some threads of a block met a barrier that others didn't.
extern "C" bool launch(void (*entry)(void**), void** given, int blocks, int threads, bool backwards) {
  kernel = entry, arguments = given, diverged = false;
  for (int block = 0; block < blocks && !diverged; block++) {
    blockIdx.x = backwards ? blocks - 1 - block : block;
    const unsigned first = backwards ? threads - 1 : 0;
    resume(first, true);
    const bool has_barriers = !finished[first];
    for (int round = 0; !diverged; round++) {
      for (int turn = 1; turn < threads; turn++) {
        threadIdx.x = backwards ? threads - 1 - turn : turn;
        if (!has_barriers) kernel(arguments);
        else resume(threadIdx.x, round == 0), diverged |= finished[threadIdx.x] != finished[first];
      }
      if (finished[first]) break;
      resume(first, false);
    }
  }
  return diverged;
}
