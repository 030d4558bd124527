package queue

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/budget"
)

const testMaxBody = devices.KB

// A processorFunc is a processor for tests.
type processorFunc func(m *devices.Message) devices.Result

func (f processorFunc) Process(_ context.Context, m *devices.Message) devices.Result { return f(m) }

// A wordSplitter is an expander that makes a part of each word.
type wordSplitter struct{}

func (wordSplitter) Expand(ctx context.Context, m *devices.Message, emit devices.Emit) devices.Result {
	for word := range strings.FieldsSeq(string(m.Body())) {
		emit(ctx, devices.NewMessage([]byte(word)))
	}
	return devices.Pass()
}

// A bodyExpression returns the message's body, unless fail returns an error. Labels use only its Value and String.
type bodyExpression struct {
	devices.Expression
	fail func() error
}

func (x bodyExpression) Value(_ context.Context, m *devices.Message) (devices.Value, bool, error) {
	if x.fail != nil {
		if err := x.fail(); err != nil {
			return devices.Value{}, false, err
		}
	}
	return devices.Text(string(m.Body())), true, nil
}

func (bodyExpression) String() string { return "." }

// newTestQueue returns the queue c/q, with the devices before it. It has no database, so a test must not store anything.
func newTestQueue(t *testing.T, settings config.Queue, preQueue ...any) *Queue {
	t.Helper()
	file := &config.Channel{Name: "c"}
	for _, open := range preQueue {
		d := config.Device{Name: "ahead", Policy: config.Policy{Timeout: time.Minute}}
		d.Kind.Role = devices.RoleProcessor
		if _, expands := open.(devices.Expander); expands {
			d.Kind.Role = devices.RoleExpander
		}
		file.Devices = append(file.Devices, d)
	}
	file.Devices = append(file.Devices, config.Device{Name: "q", Queue: &settings})
	log := slog.New(slog.DiscardHandler)
	stages := stage.Build(file, stage.Stage{MaxBody: testMaxBody, Log: log}, func(index int) stage.Opened {
		return stage.Opened{Device: preQueue[index], Report: func(string, devices.Result) {}, Latency: new(stage.Latency)}
	})
	q, err := New(Options{
		ID: 1, Settings: settings, Stage: stages[0], SourceIDRetention: time.Hour,
		Budget: budget.New(256 * devices.MB), Log: log, Totals: new(Totals),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(q.Close)
	return q
}

func newMessage(key, body string) *devices.Message {
	m := devices.NewMessage([]byte(body))
	m.Key = key
	return m
}
