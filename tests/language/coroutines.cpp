// Exits with 0, or with the number of the line whose check failed.
#include <coroutine>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <new>
#include <string>
#include <utility>

#define CHECK(condition) if (!(condition)) std::exit(__LINE__)

static int alive, frames;
struct Guard {
    Guard() { alive++; }
    Guard(const Guard &) { alive++; }
    ~Guard() { alive--; }
};

// Frames come back with the size that they were given, and are spoiled, so that a late use shows.
struct Counted {
    static inline bool exhausted;
    static void *operator new(std::size_t size) noexcept {
        if (exhausted) return nullptr;
        auto *block = static_cast<std::size_t *>(std::malloc(size + 16));
        return frames++, *block = size, block + 2;
    }
    static void operator delete(void *frame, std::size_t size) {
        CHECK(static_cast<std::size_t *>(frame)[-2] == size);
        frames--, std::memset(frame, 0xdd, size);
    }
};

template <std::size_t Align> struct Generator {
    struct promise_type : Counted {
        alignas(Align) long value;
        static Generator get_return_object_on_allocation_failure() { return {}; }
        Generator get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        std::suspend_always yield_value(long next) { return value = next, std::suspend_always{}; }
        void return_void() {}
        void unhandled_exception() { throw; }
    };
    std::coroutine_handle<promise_type> handle;
    long next() { return handle.resume(), handle.promise().value; }
};

struct Wide { long words[6]; };
volatile std::uintptr_t address;

inline Generator<8> locals(Wide wide, std::string text, long double real, Guard) {
    alignas(128) char aligned[3] = {1, 2, 3};
    for (long word : wide.words) co_yield word;
    address = reinterpret_cast<std::uintptr_t>(aligned);
    co_yield address % 128 + aligned[2];
    co_yield text.size() + real;
}

static Generator<64> throws() {
    Guard guard;
    co_yield 1;
    throw 7;
}

struct Task {
    struct promise_type {
        long value = 0;
        std::coroutine_handle<> waiter = std::noop_coroutine();
        Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
        std::suspend_always initial_suspend() { return {}; }
        auto final_suspend() noexcept {
            struct Return : std::suspend_always {
                auto await_suspend(std::coroutine_handle<promise_type> own) noexcept { return own.promise().waiter; }
            };
            return Return{};
        }
        void return_value(long result) { value = result; }
        void unhandled_exception() { std::terminate(); }
    };
    std::coroutine_handle<promise_type> handle;
    explicit Task(std::coroutine_handle<promise_type> handle) : handle(handle) {}
    Task(Task &&other) : handle(std::exchange(other.handle, {})) {}
    ~Task() { if (handle) handle.destroy(); }
    bool await_ready() { return false; }
    std::coroutine_handle<> await_suspend(std::coroutine_handle<> waiter) { return handle.promise().waiter = waiter, handle; }
    long await_resume() { return handle.promise().value; }
};

struct Declines : std::suspend_always { bool await_suspend(std::coroutine_handle<>) { return false; } };
struct Fails : std::suspend_always { void await_suspend(std::coroutine_handle<>) { throw 5; } };

static Task same(long number) { co_return number; }

// Without tail calls, this many transfers overflow the stack.
static Task sum(long count) {
    long total = 0;
    for (long i = 0; i < count; i++) total += (i & 1) * 3 + (co_await same(i)) - (co_await same(1));
    co_await Declines{};
    try { co_await Fails{}; } catch (int thrown) { total += thrown; }
    co_return total;
}

// The frame is gone before the ramp returns, and the result is converted from an object that is not in it.
struct Eager {
    struct Early { Guard guard; long number; operator Eager() const { return {number}; } };
    struct promise_type : Counted {
        static Eager get_return_object_on_allocation_failure() { return {-1}; }
        Early get_return_object() { return {{}, 42}; }
        std::suspend_never initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    long number;
};
struct AtOnce : std::suspend_always { void await_suspend(std::coroutine_handle<> own) { own.resume(); } };
static Eager eager() { Guard guard; co_await AtOnce{}; }

int main() {
    auto first = locals({{1, 2, 3, 4, 5, 6}}, std::string(40, 'x'), 2.5, {});
    for (long expected : {1, 2, 3, 4, 5, 6, 3, 42}) CHECK(first.next() == expected && !first.handle.done());
    first.handle.resume();
    CHECK(first.handle.done() && alive == 1);
    first.handle.destroy();
    for (int steps = 0; steps < 3; steps++) {
        auto abandoned = locals({}, "", 0, {});
        for (int step = 0; step < steps; step++) abandoned.next();
        abandoned.handle.destroy();
    }
    CHECK(alive == 0 && frames == 0);

    auto second = throws();
    address = reinterpret_cast<std::uintptr_t>(&second.handle.promise());
    CHECK(address % 64 == 0 && second.next() == 1 && alive == 1);
    try { second.next(); CHECK(false); } catch (int thrown) { CHECK(thrown == 7); }
    CHECK(second.handle.done() && alive == 0 && frames == 1);
    second.handle.destroy();

    const long count = 500000;
    Task task = sum(count);
    task.handle.resume();
    CHECK(task.handle.done() && task.await_resume() == count * (count - 1) / 2 + count / 2 + 5);

    std::coroutine_handle<> noop = std::noop_coroutine();
    noop.resume(), noop.destroy();
    CHECK(!noop.done() && eager().number == 42 && alive == 0 && frames == 0);

    Counted::exhausted = true;
    CHECK(!throws().handle && eager().number == -1);
}
