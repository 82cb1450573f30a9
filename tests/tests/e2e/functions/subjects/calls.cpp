// Names with scopes and arguments, and exceptions that pass through timed functions.
#include "subject.h"
#include <stdexcept>
#include <string>

static volatile int sink;

KEEP static void nap()
{
    usleep(NAP_US);
    sink = 1;
}

namespace store
{
template <typename T> struct Cache {
    KEEP T get(T key) const
    {
        nap();
        return key + 1;
    }
};

KEEP int put(int value)
{
    nap();
    return value;
}

KEEP size_t put(const std::string &value)
{
    nap();
    return value.size();
}

struct Shape {
    virtual ~Shape() = default;
};

struct Square : Shape {
    KEEP ~Square() override
    {
        nap();
        sink = 2;
    }
    KEEP bool operator<(const Square &other) const
    {
        nap();
        return this != &other;
    }
};

KEEP void flush()
{
    sink = 3;
}
} // namespace store

namespace net
{
KEEP void flush()
{
    sink = 4;
}
} // namespace net

namespace
{
int cleaned;

struct Cleanup {
    ~Cleanup()
    {
        cleaned++;
    }
};

KEEP void thrower(bool really)
{
    nap();
    if (really)
        throw std::runtime_error("expected");
}

KEEP void passes_on(bool really)
{
    const Cleanup cleanup;
    thrower(really);
}

KEEP int catcher(bool really)
{
    try {
        passes_on(really);
    } catch (const std::runtime_error &) {
        return 1;
    }
    return 0;
}

KEEP void destroy(store::Shape *shape)
{
    delete shape;
}
} // namespace

int main(int argc, char ** /*argv*/)
{
    int caught = 0;

    wait_if_asked(argc);
    CASE("Cache::get", 7, 0, NAP_NS, 1, REPEAT(3) store::Cache<int>().get(i);
         CASE("Cache<long>::get", 4, 0, NAP_NS, 1, REPEAT(4) store::Cache<long>().get(i)));
    CASE("store::put", 5, 0, NAP_NS, 1, REPEAT(2) store::put("text");
         CASE("put(int)", 3, 0, NAP_NS, 1, REPEAT(3) store::put(i)));
    CASE(
        "~Square", 5, 0, NAP_NS, 1, REPEAT(4) destroy(new store::Square); {
            const store::Square square;
            CASE("Square::operator<", 2, 0, NAP_NS, 1, REPEAT(2) sink = square < square);
        });
    CASE("net::flush", 1, 0, 0, 1, net::flush(); store::flush());
    CASE("thrower", 8, 4, NAP_NS, 1,
         CASE("passes_on", 8, 4, NAP_NS, 1,
              CASE("catcher", 12, 0, NAP_NS, 1, REPEAT(12) caught += catcher(i % 3 == 0))));
    return caught == 4 && cleaned == 12 ? 0 : 1;
}
