// Shields arithmetic from the calling thread's floating-point modes.
#pragma once

#include <cfenv>
#include <cstdint>

namespace convoke::kernels {

// Each architecture's control register. Writing it is slow, and reading it is not.
#if defined(__x86_64__)

struct FloatModes {
  static FloatModes standard() { return {0x1f80}; }
  static FloatModes current() {
    FloatModes modes{};
    asm volatile("stmxcsr %0" : "=m"(modes.mxcsr));
    return modes;
  }
  bool is_standard() const { return (mxcsr & ~kRaisedExceptions) == standard().mxcsr; }
  void install() const { asm volatile("ldmxcsr %0" : : "m"(mxcsr) : "memory"); }

  static constexpr uint32_t kRaisedExceptions = 0x3f;
  uint32_t mxcsr;
};

#elif defined(__aarch64__)

struct FloatModes {
  static FloatModes standard() { return {0}; }
  static FloatModes current() {
    FloatModes modes{};
    asm volatile("mrs %0, fpcr" : "=r"(modes.fpcr));
    return modes;
  }
  bool is_standard() const { return fpcr == standard().fpcr; }
  void install() const { asm volatile("msr fpcr, %0" : : "r"(fpcr) : "memory"); }

  uint64_t fpcr;
};

#else

struct FloatModes {
  static FloatModes standard() { return {.is_default = true}; }
  static FloatModes current() {
    FloatModes modes{};
    std::fegetenv(&modes.environment);
    return modes;
  }
  bool is_standard() const { return is_default; }
  void install() const { std::fesetenv(is_default ? FE_DFL_ENV : &environment); }

  std::fenv_t environment;
  bool is_default;
};

#endif

// While it lives, this thread rounds to nearest even, keeps subnormals and traps on nothing.
// Compilers move arithmetic across a change of modes, so do it in a function that is not inlined.
class StandardFloatModes {
 public:
  StandardFloatModes() {
    if (!callers_.is_standard()) [[unlikely]] {
      FloatModes::standard().install();
    }
  }
  ~StandardFloatModes() {
    if (!callers_.is_standard()) [[unlikely]] {
      callers_.install();
    }
  }
  StandardFloatModes(const StandardFloatModes&) = delete;
  StandardFloatModes& operator=(const StandardFloatModes&) = delete;

 private:
  FloatModes callers_ = FloatModes::current();
};

}  // namespace convoke::kernels
