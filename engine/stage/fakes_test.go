package stage_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/redact"
)

const (
	secret  = "not-a-real-secret"
	maxBody = 4 * devices.KB
	maxHops = 3
)

var (
	failure     = devices.Fail(errors.New("no"))
	outage      = devices.Cancel(errors.New("down"))
	serverError = devices.Fail(devices.Doubtful(errors.New("500")))
	noAnswer    = devices.Fail(devices.Unanswered(errors.New("no answer")))
)

// A fake is a processor that records the bodies that it is called with.
type fake struct {
	process func(ctx context.Context, m *devices.Message) devices.Result
	bodies  []string
}

func (f *fake) Process(ctx context.Context, m *devices.Message) devices.Result {
	f.bodies = append(f.bodies, string(m.Body()))
	return f.process(ctx, m)
}

func doing(process func(m *devices.Message) devices.Result) *fake {
	return &fake{process: func(_ context.Context, m *devices.Message) devices.Result { return process(m) }}
}

func returning(result devices.Result) *fake {
	return doing(func(*devices.Message) devices.Result { return result })
}

func passing() *fake { return returning(devices.Pass()) }

// returningFor returns the result for one body, and passes all others.
func returningFor(body string, result devices.Result) *fake {
	return doing(func(m *devices.Message) devices.Result {
		if string(m.Body()) == body {
			return result
		}
		return devices.Pass()
	})
}

// appending adds a suffix to the body, and then returns the result.
func appending(suffix string, result devices.Result) *fake {
	return doing(func(m *devices.Message) devices.Result {
		m.SetBody([]byte(string(m.Body()) + suffix))
		return result
	})
}

// A wordSplitter is an expander that makes a part of each word.
type wordSplitter struct{}

func (wordSplitter) Expand(ctx context.Context, m *devices.Message, emit devices.Emit) devices.Result {
	for word := range strings.FieldsSeq(string(m.Body())) {
		emit(ctx, devices.NewMessage([]byte(word)))
	}
	return devices.Pass()
}

type wordFetcher struct{ wordSplitter }

func (wordFetcher) Fetches() {}

// A constant is an expression with a fixed result. Empty text is no result, and false as a condition.
type constant struct {
	text string
	err  error
}

func (c constant) Eval(context.Context, *devices.Message) (any, bool, error) {
	return c.text, c.text != "", c.err
}

func (c constant) Test(context.Context, *devices.Message) (bool, error) { return c.text != "", c.err }

func (c constant) Value(context.Context, *devices.Message) (devices.Value, bool, error) {
	return devices.Text(c.text), c.text != "", c.err
}

func (c constant) String() string { return c.text }

// A link is one device of a test's channel.
type link struct {
	config.Device
	open any
}

func device(name string, role devices.Role, open any) link {
	l := link{open: open}
	l.Name = name
	l.Kind.Role = role
	l.Timeout = time.Minute
	return l
}

func processor(name string, p devices.Processor) link { return device(name, devices.RoleProcessor, p) }

func destination(name string, p devices.Processor) link {
	return device(name, devices.RoleDestination, p)
}

func queue(name string) link {
	return link{Device: config.Device{Name: name, Queue: new(config.DefaultQueue())}}
}

func branch(settings config.Branch) link {
	l := device("route", devices.RoleProcessor, nil)
	l.Branch = &settings
	return l
}

// buildAll returns the stages of a channel named "c".
func buildAll(links ...link) []*stage.Stage {
	file := &config.Channel{Name: "c", Version: "v1"}
	for _, l := range links {
		file.Devices = append(file.Devices, l.Device)
	}
	shared := stage.Stage{
		Node: "node", MaxBody: maxBody, MaxHops: maxHops,
		Redactor: redact.New(secret), Log: slog.New(slog.DiscardHandler),
	}
	return stage.Build(file, shared, func(index int) stage.Opened {
		return stage.Opened{Device: links[index].open, Report: func(string, devices.Result) {}, Latency: new(stage.Latency)}
	})
}

// build returns the stage of a queue named "q" that the links follow.
func build(links ...link) *stage.Stage {
	return buildAll(append([]link{queue("q")}, links...)...)[0]
}

func newAttempt(body string) *stage.Attempt {
	m := devices.NewMessage([]byte(body))
	m.Attempt = 1
	return &stage.Attempt{Message: m, Identity: body}
}

func run(t *testing.T, s *stage.Stage, body string) *stage.Attempt {
	attempt := newAttempt(body)
	s.Run(t.Context(), attempt)
	return attempt
}

// runAgain starts the next attempt of a message that is waiting.
func runAgain(t *testing.T, s *stage.Stage, attempt *stage.Attempt) {
	attempt.State = ""
	attempt.Steps = nil
	attempt.Message.Attempt++
	s.Run(t.Context(), attempt)
}

func lastStep(attempt *stage.Attempt) record.Step { return attempt.Steps[len(attempt.Steps)-1] }

func wantStopped(t *testing.T, attempt *stage.Attempt, state record.State, device string) {
	t.Helper()
	if attempt.State != state || attempt.Device != device {
		t.Fatalf("the message is %s at %q (%s), want %s at %q", attempt.State, attempt.Device, attempt.Reason, state, device)
	}
}

func wantBody(t *testing.T, attempt *stage.Attempt, want string) {
	t.Helper()
	if got := string(attempt.Message.Body()); got != want {
		t.Errorf("the body is %q, want %q", got, want)
	}
}

func wantReason(t *testing.T, attempt *stage.Attempt, part string) {
	t.Helper()
	if !strings.Contains(attempt.Reason, part) {
		t.Errorf("the reason is %q, want it to contain %q", attempt.Reason, part)
	}
}

func wantCalls(t *testing.T, f *fake, bodies ...string) {
	t.Helper()
	if !slices.Equal(f.bodies, bodies) {
		t.Errorf("the device was called with %q, want %q", f.bodies, bodies)
	}
}
