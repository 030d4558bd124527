package worker

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/wake"
)

const (
	// checkInterval is short enough that a program can allocate only a few megabytes between two checks.
	checkInterval = 2 * time.Millisecond
	// idleChecks is how many checks in a row must find no job before the guard sleeps until the next job.
	idleChecks = 50
	// stopTime is the processor time that a program gets to return after it is cancelled.
	// A built-in function, such as a regular expression that backtracks, may ignore the cancellation.
	stopTime = 250 * time.Millisecond
	// largeJob is the memory above which a worker returns its memory to the system after a job.
	largeJob = 128 * devices.MB
)

// A guard exits its worker when a job exceeds the memory or time limit.
type guard struct {
	// base is what the process used before its first job.
	base, limit devices.Size
	// maxLive limits the memory that survives a garbage collection. Above it the worker would spend its time collecting.
	maxLive  devices.Size
	jobBegun chan struct{}

	mu sync.Mutex
	// stop is nil between jobs. deadline is in processor time.
	stop     func()
	deadline time.Duration
}

func startGuard(limit devices.Size) *guard {
	// Garbage is collected before it can count against the limit.
	collectAt := limit - max(limit/8, min(limit/2, 16*devices.MB))
	runtime.GC()
	inUse, live := readMemory()
	g := &guard{
		base:     inUse,
		limit:    limit,
		maxLive:  live + collectAt - collectAt/6,
		jobBegun: make(chan struct{}, 1),
	}
	debug.SetGCPercent(300)
	debug.SetMemoryLimit(int64(g.base + collectAt))
	setKernelLimits(limit)
	go g.watch()
	return g
}

// begin arranges for stop to be called when the process has used this much processor time.
func (g *guard) begin(deadline time.Duration, stop func()) {
	g.mu.Lock()
	g.stop = stop
	g.deadline = deadline
	g.mu.Unlock()
	wake.Signal(g.jobBegun)
}

func (g *guard) end() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stop = nil
}

func (g *guard) watch() {
	for range g.jobBegun {
		for idle := 0; idle < idleChecks; idle++ {
			time.Sleep(checkInterval)
			running := g.check()
			if running {
				idle = 0
			}
		}
	}
}

// check enforces the limits, and reports whether a job is running.
func (g *guard) check() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stop == nil {
		return false
	}
	g.checkMemory()
	g.checkTime()
	return true
}

func (g *guard) checkTime() {
	late := processorTime() - g.deadline
	if late > stopTime {
		os.Exit(exitTime)
	}
	if late > 0 {
		g.stop()
	}
}

func (g *guard) checkMemory() {
	inUse, live := readMemory()
	if inUse-g.base > g.limit || live > g.maxLive {
		os.Exit(exitMemory)
	}
}

func (g *guard) usesMuchMemory() bool {
	if g.limit <= largeJob {
		return false
	}
	inUse, _ := readMemory()
	return inUse-g.base > largeJob
}

// readMemory returns the memory in use, which counts an allocation before its
// pages are touched, and the part of it that survived the last garbage collection.
func readMemory() (inUse, live devices.Size) {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"},
	}
	metrics.Read(samples)
	size := func(i int) devices.Size { return devices.Size(samples[i].Value.Uint64()) }
	return size(0) - size(1), size(2) + size(3)
}
