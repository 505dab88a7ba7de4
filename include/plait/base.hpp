/* The shape and option macros for C++17, which has no compound literals and no designated
 * initialisers. plait/base.h includes this, and the macros are written just as in C. */
#ifndef PLAIT_BASE_HPP
#define PLAIT_BASE_HPP

#include "plait/base.h"

extern "C++" {
namespace plait_detail
{

template <typename... Sizes> constexpr plait_shape shape(Sizes... sizes)
{
    static_assert(sizeof...(Sizes) <= PLAIT_MAX_AXES, "more axes than PLAIT_MAX_AXES");
    return {sizeof...(Sizes), {static_cast<int64_t>(sizes)...}};
}

template <typename Type, typename Settings> Type value(Settings apply)
{
    Type result{};
    apply(result);
    return result;
}

/* A temporary would be gone at the end of its statement, sooner than a compound literal. Every
 * lambda has a type of its own, so each use of a macro gets its own `kept` instead, which holds
 * until the same thread comes by that use again. */
template <typename Type, typename Settings> Type *options(Settings apply)
{
    static thread_local Type kept;
    kept = value<Type>(apply);
    return &kept;
}

} // namespace plait_detail
}

#undef PLAIT_SHAPE
#undef PLAIT_SCALAR
#undef PLAIT_ALL_AXES
#undef PLAIT_VALUE
#undef PLAIT_OPTIONS

#define PLAIT_SHAPE(...) (::plait_detail::shape(__VA_ARGS__))
#define PLAIT_SCALAR (plait_shape{0, {0}})
#define PLAIT_ALL_AXES (plait_axes{-1, {0}})

#define PLAIT_VALUE(type, ...) (::plait_detail::value<type>(PLAIT_SETTINGS(type, __VA_ARGS__)))
#define PLAIT_OPTIONS(type, ...)                                                                   \
    (::plait_detail::options<type>(PLAIT_SETTINGS(type, .size = sizeof(type), __VA_ARGS__)))

/* With an object's name before it, ".stride = 2" is an assignment. The name is numbered so that
 * nested options shadow nothing, and the list is padded with empty settings, which do nothing. */
#define PLAIT_SETTINGS(type, ...) PLAIT_LAMBDA(type, PLAIT_NUMBERED(__COUNTER__), __VA_ARGS__)
#define PLAIT_LAMBDA(type, o, ...)                                                                 \
    [&](type &o) {                                                                                 \
        PLAIT_SET_32(o, __VA_ARGS__, , , , , , , , , , , , , , , , , , , , , , , , , , , , , , , , \
                     , );                                                                          \
    }
#define PLAIT_NUMBERED(n) PLAIT_JOIN(plait_options_, n)
#define PLAIT_JOIN(a, b) a##b

#define PLAIT_SET(o, a, b, c, d, e, f, g, h)                                                       \
    (void)(o a), (void)(o b), (void)(o c), (void)(o d), (void)(o e), (void)(o f), (void)(o g),     \
        (void)(o h)
#define PLAIT_SET_32(o, a, b, c, d, e, f, g, h, ...)                                               \
    PLAIT_SET(o, a, b, c, d, e, f, g, h), PLAIT_SET_24(o, __VA_ARGS__)
#define PLAIT_SET_24(o, a, b, c, d, e, f, g, h, ...)                                               \
    PLAIT_SET(o, a, b, c, d, e, f, g, h), PLAIT_SET_16(o, __VA_ARGS__)
#define PLAIT_SET_16(o, a, b, c, d, e, f, g, h, ...)                                               \
    PLAIT_SET(o, a, b, c, d, e, f, g, h), PLAIT_SET_8(o, __VA_ARGS__)
#define PLAIT_SET_8(o, a, b, c, d, e, f, g, h, extra, ...)                                         \
    PLAIT_SET(o, a, b, c, d, e, f, g, h);                                                          \
    static_assert(sizeof #extra == 1, "more than 32 settings, the defaults included")

#endif
