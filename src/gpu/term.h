// Numbers that print OpenCL C as they are computed with. The functions of ops/functions.h run on
// these as they do on floats and on vectors, so the GPU has no definitions of its own.
#pragma once

#include <concepts>
#include <string>

#include "core/check.h"
#include "ops/math.h"

namespace bitmill::gpu {

/// A type that the device cannot compute with is held as its bits.
std::string_view c_type(DType dtype);

/// The statements of a kernel.
class Code {
 public:
  template <class... Args>
  void line(fmt::format_string<const Args&...> format, const Args&... args) {
    add(fmt::vformat(format, fmt::make_format_args(args...)));
  }

  /// Returns the name of a new constant.
  std::string define(std::string_view type, std::string_view expression);

  const std::string& text() const { return text_; }

 private:
  void add(std::string_view statement);

  std::string text_;
  int depth_ = 1;
  int count_ = 0;
};

struct Term {
  Code* code = nullptr;  ///< Null for a number in a formula, which takes the type of its neighbour.
  DType dtype = DType::i32;
  std::string text;
};

/// `pattern` with the operands for {0}, {1} and so on.
Term formula(DType dtype, std::string_view pattern, std::initializer_list<Term> operands);

/// The element of a tensor that has one.
Term literal_of(const Tensor& scalar, Code* code);

/// Any integer, or a bool.
struct Whole : Term {
  // NOLINTBEGIN(google-explicit-constructor): a number stands for itself.
  Whole(Term term) : Term(std::move(term)) {}
  Whole(int number) : Term(literal_of(Tensor::of<int>({}, {number}), nullptr)) {}
  // NOLINTEND(google-explicit-constructor)
};

struct Real : Term {
  explicit Real(Term term) : Term(std::move(term)) {}
  template <class T>
  requires std::is_arithmetic_v<T> Real(T number)  // NOLINT(google-explicit-constructor)
      : Term(literal_of(Tensor::of({}, std::vector{static_cast<float>(number)}), nullptr)) {}
};

inline Real real(std::string_view pattern, const auto&... operands) {
  return Real(formula(DType::f32, pattern, {operands...}));
}
inline Whole truth(std::string_view pattern, const auto&... operands) {
  return formula(DType::boolean, pattern, {operands...});
}
inline Whole word(std::string_view pattern, const auto&... operands) {
  return formula(DType::i32, pattern, {operands...});
}
/// Of the operands' own type.
inline Whole whole(std::string_view pattern, const Whole& a, const Whole& b) {
  return formula(a.code != nullptr ? a.dtype : b.dtype, pattern, {a, b});
}
/// The same by way of the unsigned type, in which overflow wraps.
Whole wrapping(const Whole& a, std::string_view sign, const Whole& b);

inline Real operator+(const Real& a, const Real& b) { return real("{0} + {1}", a, b); }
inline Real operator-(const Real& a, const Real& b) { return real("{0} - {1}", a, b); }
inline Real operator*(const Real& a, const Real& b) { return real("{0} * {1}", a, b); }
inline Real operator/(const Real& a, const Real& b) { return real("{0} / {1}", a, b); }
inline Real operator-(const Real& x) { return real("-{0}", x); }
inline Real mul_add(const Real& a, const Real& b, const Real& c) {
  return real("fma({0}, {1}, {2})", a, b, c);
}
inline Real abs(const Real& x) { return real("fabs({0})", x); }
inline Real copysign(const Real& size, const Real& sign) {
  return real("copysign({0}, {1})", size, sign);
}
inline Real floor(const Real& x) { return real("floor({0})", x); }
inline Real rint(const Real& x) { return real("rint({0})", x); }
inline Real sqrt(const Real& x) { return real("sqrt({0})", x); }
inline Real select(const Whole& condition, const Real& yes, const Real& no) {
  return real("{0} ? {1} : {2}", condition, yes, no);
}
inline Real larger(const Real& a, const Real& b) { return real("{0} > {1} ? {0} : {1}", a, b); }
inline Real smaller(const Real& a, const Real& b) { return real("{0} < {1} ? {0} : {1}", a, b); }
inline Real low_bits_as_exponent(const Real& x) { return real("as_float(as_uint({0}) << 23)", x); }
inline Real exponent_field(const Real& x) { return real("as_uint({0}) >> 23", x); }
inline Real significand(const Real& x) {
  return real("as_float((as_uint({0}) & 0x007FFFFF) | 0x3F800000)", x);
}
inline Real with_exceptions(const Real& usual, const Whole& is_rare, double (*rare)(double),
                            const Real& x) {
  return real(rare == series::sin ? "{0} ? sin({1}) : {2}" : "{0} ? cos({1}) : {2}", is_rare, x,
              usual);
}
inline Whole to_whole(const Real& x) { return word("convert_int_sat_rte({0})", x); }

inline Whole operator<(const Term& a, const Term& b) { return truth("{0} < {1}", a, b); }
inline Whole operator<=(const Term& a, const Term& b) { return truth("{0} <= {1}", a, b); }
inline Whole operator==(const Term& a, const Term& b) { return truth("{0} == {1}", a, b); }
inline Whole operator&&(const Whole& a, const Whole& b) { return truth("{0} && {1}", a, b); }
inline Whole operator||(const Whole& a, const Whole& b) { return truth("{0} || {1}", a, b); }
inline Whole operator!(const Whole& x) { return truth("!{0}", x); }
inline Whole is_nan(const Real& x) { return truth("isnan({0})", x); }

inline Whole operator+(const Whole& a, const Whole& b) { return wrapping(a, "+", b); }
inline Whole operator-(const Whole& a, const Whole& b) { return wrapping(a, "-", b); }
inline Whole operator*(const Whole& a, const Whole& b) { return wrapping(a, "*", b); }
inline Whole operator<<(const Whole& a, const Whole& b) { return wrapping(a, "<<", b); }
inline Whole operator-(const Whole& x) { return 0 - x; }
inline Whole operator&(const Whole& a, const Whole& b) { return whole("{0} & {1}", a, b); }
inline Whole operator|(const Whole& a, const Whole& b) { return whole("{0} | {1}", a, b); }
inline Whole operator^(const Whole& a, const Whole& b) { return whole("{0} ^ {1}", a, b); }
/// A count beyond the type shifts every bit out.
Whole operator>>(const Whole& x, const Whole& count);
/// A divisor of zero is the kernel's fault.
Whole operator/(const Whole& a, const Whole& b);
inline Whole select(const Whole& condition, const Whole& yes, const Whole& no) {
  const DType dtype = yes.code != nullptr ? yes.dtype : no.dtype;
  return formula(dtype, "{0} ? {1} : {2}", {condition, yes, no});
}
inline Whole larger(const Whole& a, const Whole& b) { return whole("{0} > {1} ? {0} : {1}", a, b); }
inline Whole smaller(const Whole& a, const Whole& b) {
  return whole("{0} < {1} ? {0} : {1}", a, b);
}
inline Whole abs(const Whole& x) { return select(x < Whole(0), -x, x); }
inline Whole to_whole(const Whole& x) { return x; }
inline Whole as_byte(const Whole& x) { return formula(DType::u8, "{0}", {x}); }
inline Whole multiply_high(const Whole& a, const Whole& b) {
  return word("((long){0} * {1} + (1 << 30)) >> 31", a, b);
}
Whole multiply_by_float64(const Whole& x, const Whole& low, const Whole& high);

}  // namespace bitmill::gpu
