// The compiled part of fmt, from its installed headers.
#include <fmt/format-inl.h>

template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl<char>(locale_ref) -> char;
template void fmt::detail::vformat_to<char>(buffer<char>&, string_view, format_args, locale_ref);
