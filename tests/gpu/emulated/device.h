// What a translated kernel sees of the GPU. Every register is 64 bits, read and written as a type.
typedef unsigned char u8, b8, pred;
typedef unsigned short u16, b16;
typedef unsigned u32, b32;
typedef unsigned long long u64, b64;
typedef unsigned __int128 u128;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef __int128 s128;

#define INLINE static inline __attribute__((always_inline))
#define REINTERPRET(From, To, x) (((union { From from; To to; }){.from = (x)}).to)

INLINE float as_f32(u64 bits) { return REINTERPRET(u32, float, bits); }
INLINE u64 of_f32(float x) { return REINTERPRET(float, u32, x); }
INLINE double as_f64(u64 bits) { return REINTERPRET(u64, double, bits); }
INLINE u64 of_f64(double x) { return REINTERPRET(double, u64, x); }
INLINE float as_bf16(u64 bits) { return as_f32(bits << 16); }
INLINE float flushed(float x) { return of_f32(x) & 0x7f800000 ? x : as_f32(of_f32(x) & 1u << 31); }
float as_f16(u64 bits);
u64 of_f16(double x), of_bf16(double x);

enum Rounding { rn, rm, rp, rz };
float fma_f32(enum Rounding, float, float, float), narrowed(enum Rounding, long double);
double fma_f64(enum Rounding, double, double, double);
u64 saturated(double x, int bits, int is_signed);
u32 permuted(u32 low, u32 high, u32 selector);
u64 bit_field(u64 x, u32 start, u32 length, int bits, int is_signed);
u64 with_bit_field(u64 field, u64 x, u32 start, u32 length);

struct Triple { u32 x, y, z; };
extern struct Triple tid, ntid, ctaid, nctaid;
extern char shared_memory[];
extern u32 dynamic_shared;  // where the part that the launch has asked for begins

// These end the launch, unless the thread may touch these bytes.
void *in_global(u64 address, u32 size), *in_shared(u32 offset, u32 size);
void *anywhere(u64 address, u32 size);

enum Shuffle { up, down, bfly, idx };
void barrier(int line), trap(void);
u32 shuffle(enum Shuffle, u32 value, u32 lane, u32 bounds, u64 *is_valid), ballot(u32 vote);
