// Package logfold keeps a log short when something goes wrong over and over.
package logfold

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// window is how long lines are counted before the counts are reported and forgotten.
	window = time.Minute
	// maxRepeats is how many times one line is written in a window.
	maxRepeats = 10
	// maxVariety is how many different lines of one origin are written in a window, events apart.
	maxVariety = 20
	// maxLines is how many different lines are written in a window in all.
	maxLines = 4096
	// maxText is how much of a message tells it from others.
	maxText = 200
)

// An origin is where a line comes from, and how grave it is.
type origin struct {
	level           slog.Level
	channel, device string
}

// A line is what repeats have in common. One without text and kind stands for the surplus of its origin.
type line struct {
	origin
	kind, text string
}

// A tally counts a line, and keeps the last one that was left out.
type tally struct {
	written, folded int
	last            slog.Record
	next            slog.Handler
}

// A ledger is the counts of one window, which a handler shares with those derived from it.
type ledger struct {
	mu      sync.Mutex
	lines   map[line]*tally
	variety map[origin]int
	timer   *time.Timer
	// reporting lets a flush wait for the one that the timer began.
	reporting sync.Mutex
}

// A Handler passes on the first few of each line in a minute, and then the
// last with the attribute "repeats", the number that it stands for. Lines are
// the same if their level, message, "event", "channel" and "device" are.
type Handler struct {
	next   slog.Handler
	ledger *ledger
	bound  line
}

// New returns a handler that folds lines on their way to next. Its owner calls [Handler.Flush] at the end.
func New(next slog.Handler) *Handler { return &Handler{next: next, ledger: new(ledger)} }

type authoredKey struct{}

// Authored marks a line whose text a channel's author has asked for. It is never folded, and may hold anything.
func Authored(ctx context.Context) context.Context {
	return context.WithValue(ctx, authoredKey{}, true)
}

// IsAuthored reports whether ctx comes from [Authored].
func IsAuthored(ctx context.Context) bool { return ctx.Value(authoredKey{}) != nil }

// Enabled implements [slog.Handler].
func (h *Handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

// WithAttrs implements [slog.Handler].
func (h *Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	bound := h.bound
	for _, attr := range attrs {
		bound.note(attr)
	}
	return &Handler{h.next.WithAttrs(attrs), h.ledger, bound}
}

// WithGroup implements [slog.Handler].
func (h *Handler) WithGroup(name string) slog.Handler {
	return &Handler{h.next.WithGroup(name), h.ledger, h.bound}
}

// Handle implements [slog.Handler].
func (h *Handler) Handle(ctx context.Context, record slog.Record) error {
	l := h.bound
	l.level, l.text = record.Level, record.Message[:min(len(record.Message), maxText)]
	for attr := range record.Attrs {
		l.note(attr)
	}
	if IsAuthored(ctx) || h.admit(l, record) {
		return h.next.Handle(ctx, record)
	}
	return nil
}

func (l *line) note(attr slog.Attr) {
	switch attr.Key {
	case "channel":
		l.channel = attr.Value.String()
	case "device":
		l.device = attr.Value.String()
	case "event":
		l.kind = attr.Value.String()
	}
}

// admit counts a line, and reports whether it is to be written now.
func (h *Handler) admit(l line, record slog.Record) bool {
	g := h.ledger
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lines == nil {
		g.lines, g.variety, g.timer = map[line]*tally{}, map[origin]int{}, time.AfterFunc(window, h.Flush)
	}
	t := g.lines[l]
	if t == nil {
		t = g.open(l)
	}
	if t.written < maxRepeats {
		t.written++
		return true
	}
	t.folded, t.last, t.next = t.folded+1, record.Clone(), h.next
	return false
}

// open returns the tally for a line that is new to the window: its own, or else a surplus that writes nothing.
func (g *ledger) open(l line) *tally {
	fresh := new(tally)
	switch {
	case len(g.lines) >= maxLines:
		l, fresh.written = line{origin: origin{level: l.level}}, maxRepeats
	case l.kind != "":
	case g.variety[l.origin] >= maxVariety:
		l, fresh.written = line{origin: l.origin}, maxRepeats
	default:
		g.variety[l.origin]++
	}
	if g.lines[l] == nil {
		g.lines[l] = fresh
	}
	return g.lines[l]
}

// Flush reports what has been left out, in the order of the last occurrences, and begins afresh.
func (h *Handler) Flush() {
	g := h.ledger
	g.reporting.Lock()
	defer g.reporting.Unlock()
	g.mu.Lock()
	lines := g.lines
	if g.lines, g.variety = nil, nil; lines != nil {
		g.timer.Stop()
	}
	g.mu.Unlock()

	maps.DeleteFunc(lines, func(_ line, t *tally) bool { return t.folded == 0 })
	for _, l := range slices.SortedFunc(maps.Keys(lines), func(a, b line) int { return lines[a].last.Time.Compare(lines[b].last.Time) }) {
		t, key := lines[l], "repeats"
		if l.text == "" && l.kind == "" {
			key = "varied"
		}
		t.last.AddAttrs(slog.Int(key, t.folded))
		_ = t.next.Handle(context.Background(), t.last) // a log has nowhere to report its own failure
	}
}
