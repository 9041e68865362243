// Functions that no kernel has, summed from their series in double precision. The C library's
// versions are not used because their last bit differs between systems.
#pragma once

namespace bitmill::series {

double exp(double x);
double expm1(double x);
double log(double x);
double pow(double base, double exponent);
double erf(double x);
double sin(double x);
double cos(double x);
double tan(double x);
double asin(double x);
double acos(double x);
double atan(double x);
double sinh(double x);
double cosh(double x);
double tanh(double x);
double asinh(double x);
double acosh(double x);
double atanh(double x);

}  // namespace bitmill::series
