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
	// window is how long lines are counted before the counts are reported and reset.
	window = time.Minute
	// maxRepeats is how many times one line is written in a window.
	maxRepeats = 10
	// maxLinesPerOrigin is how many different lines of one origin are written in a window. Lines with an event do not count.
	maxLinesPerOrigin = 20
	// maxLines is how many different lines are written in a window in total.
	maxLines = 4096
	// maxText is how many bytes of a message are compared.
	maxText = 200
)

// An origin is the level of a line, and the channel and device that logged it.
type origin struct {
	level           slog.Level
	channel, device string
}

// A lineKey identifies the log lines that count as repeats of each other. With
// no event and no text, it groups the lines of its origin that exceed a limit.
type lineKey struct {
	origin
	event, text string
}

// A counter counts the repeats of a line, and keeps the last one that was not written.
type counter struct {
	written, suppressed int
	last                slog.Record
	next                slog.Handler
}

// windowCounts are the counts of one window. A handler shares them with the handlers derived from it.
type windowCounts struct {
	mu             sync.Mutex
	lines          map[lineKey]*counter
	linesPerOrigin map[origin]int
	timer          *time.Timer
	// flushMu makes a flush wait for one that the timer has started.
	flushMu sync.Mutex
}

// A Handler writes the first few repeats of each line in a minute. At the end of the minute it
// writes the last repeat, with the number of lines left out in the attribute "repeats". Lines
// are the same if their level, message, "event", "channel" and "device" are the same.
type Handler struct {
	next    slog.Handler
	counts  *windowCounts
	baseKey lineKey
}

// New returns a handler that passes lines on to next. The caller must call [Handler.Flush] when it is done.
func New(next slog.Handler) *Handler { return &Handler{next: next, counts: new(windowCounts)} }

type userTextKey struct{}

// WithUserText marks a line that a channel logs on purpose. Such a line is always written, and may contain any text.
func WithUserText(ctx context.Context) context.Context {
	return context.WithValue(ctx, userTextKey{}, true)
}

// IsUserText reports whether ctx comes from [WithUserText].
func IsUserText(ctx context.Context) bool { return ctx.Value(userTextKey{}) != nil }

// Enabled implements [slog.Handler].
func (h *Handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

// WithAttrs implements [slog.Handler].
func (h *Handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	key := h.baseKey
	for _, attr := range attrs {
		key.setFromAttr(attr)
	}
	return &Handler{h.next.WithAttrs(attrs), h.counts, key}
}

// WithGroup implements [slog.Handler].
func (h *Handler) WithGroup(name string) slog.Handler {
	return &Handler{h.next.WithGroup(name), h.counts, h.baseKey}
}

// Handle implements [slog.Handler].
func (h *Handler) Handle(ctx context.Context, record slog.Record) error {
	l := h.baseKey
	l.level = record.Level
	l.text = record.Message[:min(len(record.Message), maxText)]
	for attr := range record.Attrs {
		l.setFromAttr(attr)
	}
	if IsUserText(ctx) {
		return h.next.Handle(ctx, record)
	}
	write := h.admit(l, record)
	if !write {
		return nil
	}
	return h.next.Handle(ctx, record)
}

func (l *lineKey) setFromAttr(attr slog.Attr) {
	switch attr.Key {
	case "channel":
		l.channel = attr.Value.String()
	case "device":
		l.device = attr.Value.String()
	case "event":
		l.event = attr.Value.String()
	}
}

// admit counts a line, and reports whether to write it now.
func (h *Handler) admit(l lineKey, record slog.Record) bool {
	counts := h.counts
	counts.mu.Lock()
	defer counts.mu.Unlock()
	if counts.lines == nil {
		counts.lines = map[lineKey]*counter{}
		counts.linesPerOrigin = map[origin]int{}
		counts.timer = time.AfterFunc(window, h.Flush)
	}
	t := counts.lines[l]
	if t == nil {
		t = counts.newCounter(l)
	}
	if t.written < maxRepeats {
		t.written++
		return true
	}
	t.suppressed++
	t.last = record.Clone()
	t.next = h.next
	return false
}

// newCounter returns the counter for a line that is new in this window. If a limit is
// exceeded, that is a shared overflow counter, whose lines are not written.
func (counts *windowCounts) newCounter(l lineKey) *counter {
	fresh := new(counter)
	switch {
	case len(counts.lines) >= maxLines:
		l = lineKey{origin: origin{level: l.level}}
		fresh.written = maxRepeats
	case l.event != "": // events are not limited by origin
	case counts.linesPerOrigin[l.origin] >= maxLinesPerOrigin:
		l = lineKey{origin: l.origin}
		fresh.written = maxRepeats
	default:
		counts.linesPerOrigin[l.origin]++
	}
	if counts.lines[l] == nil {
		counts.lines[l] = fresh
	}
	return counts.lines[l]
}

// Flush writes the last repeat of each line that was left out, oldest first, and starts a new window.
func (h *Handler) Flush() {
	counts := h.counts
	counts.flushMu.Lock()
	defer counts.flushMu.Unlock()
	counts.mu.Lock()
	lines := counts.lines
	counts.lines, counts.linesPerOrigin = nil, nil
	if lines != nil {
		counts.timer.Stop()
	}
	counts.mu.Unlock()

	maps.DeleteFunc(lines, func(_ lineKey, t *counter) bool { return t.suppressed == 0 })
	byTime := func(a, b lineKey) int { return lines[a].last.Time.Compare(lines[b].last.Time) }
	for _, l := range slices.SortedFunc(maps.Keys(lines), byTime) {
		t := lines[l]
		key := "repeats"
		if l.text == "" && l.event == "" {
			key = "varied"
		}
		t.last.AddAttrs(slog.Int(key, t.suppressed))
		_ = t.next.Handle(context.Background(), t.last) // a log has nowhere to report its own failure
	}
}
