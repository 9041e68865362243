#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace bitmill {

/// While it lives, this thread rounds to nearest, traps nothing, and reads and writes denormals
/// as zero. All of bitmill's arithmetic runs so; the caller's own settings come back afterwards.
class FloatMode {
 public:
  FloatMode() : saved_(read()) { write(kOurs); }
  ~FloatMode() { write(saved_); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t kOurs = 0x9FC0;  // MXCSR: FTZ, every exception masked, DAZ.
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kOurs = 1U << 24;  // FPCR: FZ.
  static std::uint64_t read() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "bitmill runs on x86-64 and AArch64"
#endif

  std::uint64_t saved_;
};

}  // namespace bitmill
