// Stacks that move, goroutines that change threads, and panics, all inside timed functions.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const nap = time.Millisecond

var moved atomic.Int64

//go:noinline
func grow(depth int) byte {
	var frame [512]byte
	frame[depth] = byte(depth)
	if depth == 1 {
		time.Sleep(nap)
		return frame[1]
	}
	return grow(depth-1) + frame[depth/2]
}

// migrate sleeps, and gives its thread to a system call, until it has woken on another thread.
//
//go:noinline
func migrate() {
	first := syscall.Gettid()
	for tries := 0; tries < 200; tries++ {
		go syscall.Nanosleep(&syscall.Timespec{Nsec: 3e6}, nil)
		time.Sleep(nap)
		if syscall.Gettid() != first {
			moved.Add(1)
			return
		}
	}
}

type server struct{ served int }

//go:noinline
func (s *server) handle() {
	time.Sleep(nap)
	s.served++
}

type reader interface{ read() }

// Through an interface, a value's method is called by a wrapper that the compiler writes.
type pair struct{ a, b int }

//go:noinline
func (p pair) read() {
	time.Sleep(nap)
}

//go:noinline
func larger[T int | float64](a, b T) T {
	time.Sleep(nap)
	if a > b {
		return a
	}
	return b
}

//go:noinline
func mayPanic(really bool) {
	time.Sleep(nap)
	if really {
		panic("expected")
	}
}

//go:noinline
func recovers(really bool) {
	defer func() { _ = recover() }()
	mayPanic(really)
}

// small is inlined.
func small(value int) int {
	time.Sleep(nap)
	return value + 1
}

type expected struct {
	name           string
	calls, unwound int
}

// check runs each call on a goroutine of its own, whose stack starts small, and all at once.
func check(times, depth int, run func(int), names ...expected) {
	began := time.Now()
	var group sync.WaitGroup
	for i := 0; i < times; i++ {
		group.Add(1)
		go func(i int) {
			defer group.Done()
			run(i)
		}(i)
	}
	runtime.GC()
	group.Wait()
	most := time.Since(began).Nanoseconds() * int64(times*depth)
	for _, e := range names {
		fmt.Printf("%s\t%d\t%d\t%d\t%d\n", e.name, e.calls, e.unwound, nap.Nanoseconds(), most)
	}
}

var readers = []reader{pair{}, &pair{}}

func main() {
	check(8, 100, func(int) { grow(100) }, expected{"main.grow", 800, 0})
	check(16, 1, func(int) { migrate() }, expected{"migrate", 16, 0})
	check(5, 1, func(i int) { (&server{small(i)}).handle() }, expected{"server.handle", 5, 0})
	check(6, 1, func(i int) { readers[i%2].read() }, expected{"pair.read", 6, 0})
	check(4, 2, func(i int) { larger(float64(larger(i, 2)), 1) }, expected{"larger", 8, 0})
	check(9, 1, func(i int) { recovers(i%3 == 0) }, expected{"mayPanic", 6, 3}, expected{"recovers", 9, 0})
	if moved.Load() == 0 {
		panic("no goroutine changed threads")
	}
}
