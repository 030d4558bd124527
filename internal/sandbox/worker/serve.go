package worker

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// A Compiler turns a source into something that a worker can run.
type Compiler func(Source) (Runner, error)

// A Runner is a compiled program, inside a worker.
type Runner interface {
	// Prepare parses what the program will read. Its time does not count toward the program's limit.
	Prepare(m *devices.Message)
	// Run returns when ctx ends, which is when the program's time is used up.
	Run(ctx context.Context, m *devices.Message, in Input) Output
}

const (
	// maxCompiled is how many programs a worker keeps.
	maxCompiled = 200
	// largeText is the size above which a body or an output counts as large.
	largeText = 1 << 20
	// prepareTime is far more processor time than parsing the largest body takes.
	prepareTime = time.Minute
)

// ServeIfWorker returns at once, unless this process was started as a worker.
// Then it runs jobs with the compilers, by language, and never returns.
func ServeIfWorker(compilers map[string]Compiler) {
	if len(os.Args) != 3 || os.Args[1] != flag {
		return
	}
	memory, err := strconv.ParseInt(os.Args[2], 10, 64)
	if err != nil {
		os.Exit(1)
	}
	// A signal for the whole process group is meant for the parent, which may still need its workers.
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	s := &server{
		stream:    newStream(os.Stdin, os.Stdout),
		guard:     startGuard(devices.Size(memory)),
		compilers: compilers,
		compiled:  map[Source]Runner{},
		message:   new(devices.Message),
	}
	// Jobs run in a new goroutine, because during initialization this one is locked to its thread, which is slower.
	go func() {
		err := s.serve()
		if errors.Is(err, io.EOF) {
			os.Exit(0)
		}
		os.Exit(1)
	}()
	select {}
}

// A server reads jobs and runs them, inside a worker.
type server struct {
	*stream
	guard     *guard
	compilers map[string]Compiler
	compiled  map[Source]Runner
	// message has the last job's body, and its views.
	message *devices.Message
	// lastEnd is the processor time at which the last program ended. An idle worker uses almost
	// none, so it also stands for the start of the next job, which saves a system call.
	lastEnd time.Duration
}

func (s *server) serve() error {
	if _, err := os.Stdout.WriteString("\n" + greeting); err != nil {
		return err
	}
	for {
		awaitInput()
		sizes, err := s.readSizes()
		if err != nil {
			return err
		}
		s.guard.begin(s.lastEnd+prepareTime, func() {})
		answer, err := s.answer(sizes)
		if err != nil {
			return err
		}
		// After a large job, free the memory before the parent reads a large output.
		// But keep a large parsed body if the output is small, because the next job may need it.
		worthKeeping := len(s.message.Body()) > largeText && len(answer.Data) <= largeText && !answer.OutOfTime
		answer.KeepsBody = worthKeeping || !s.guard.usesMuchMemory()
		if !answer.KeepsBody {
			s.message = new(devices.Message)
			debug.FreeOSMemory()
		}
		data := answer.Data
		answer.Data = ""
		s.guard.end()
		if err := s.send(answer, nil, data); err != nil {
			return err
		}
	}
}

func (s *server) answer(sizes frameSizes) (reply, error) {
	var r request
	if err := s.readHeader(sizes.header, &r); err != nil {
		return reply{}, err
	}
	if !r.SameBody {
		if err := s.readBody(sizes.data); err != nil {
			return reply{}, err
		}
	}
	runner, err := s.compile(r.Source)
	if err != nil {
		return reply{}, err
	}
	m := *s.message
	m.ID = r.ID
	m.TraceID = r.TraceID
	m.Key = r.Key
	m.IdempotencyKey = r.IdempotencyKey
	m.Attempt = r.Attempt
	m.Meta = r.Meta
	r.FindRow = s.newFinder()
	runner.Prepare(&m)

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	began := processorTime()
	s.guard.begin(began+r.Time, cancel)
	output := runner.Run(ctx, &m, r.Input)
	s.lastEnd = processorTime()
	// On a busy machine the program can end before the guard's next check, so check once more.
	s.guard.checkMemory()
	s.guard.begin(s.lastEnd+prepareTime, func() {})
	return reply{Output: output, Took: s.lastEnd - began, OutOfTime: ctx.Err() != nil}, nil
}

func (s *server) readBody(size int) error {
	wasLarge := len(s.message.Body()) > largeText
	s.message = nil
	if wasLarge {
		runtime.GC() // so that the last job's document does not count against this one
	}
	body, err := s.readBytes(size)
	s.message = devices.NewMessage(body)
	return err
}

func (s *server) compile(source Source) (Runner, error) {
	if runner := s.compiled[source]; runner != nil {
		return runner, nil
	}
	runner, err := s.compilers[source.Language](source)
	if err != nil {
		return nil, err
	}
	for other := range s.compiled {
		if len(s.compiled) < maxCompiled {
			break
		}
		delete(s.compiled, other)
	}
	s.compiled[source] = runner
	return runner, nil
}
