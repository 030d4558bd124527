package trial

import (
	"context"
	"encoding/gob"
	"io"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"time"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/query"
)

// watchEvery is short enough that jq can fill only a few megabytes between two looks.
const watchEvery = 2 * time.Millisecond

// Serve is the copy's side of [Run], and returns its exit code. The caller
// must exit at once, since nothing else stops an expression that has passed a bound.
func Serve(in io.Reader, out io.Writer) int {
	var q Question
	if gob.NewDecoder(in).Decode(&q) != nil {
		return 1
	}
	// Garbage is collected before it can count against the bound.
	debug.SetMemoryLimit(int64(MaxMemory) * 3 / 4)
	answered := make(chan Answer, 1)
	go func() { answered <- answer(q) }()

	for watch, late := time.Tick(watchEvery), time.After(MaxTime); ; {
		select {
		case a := <-answered:
			// On a busy machine the answer can come before the look that would have stopped it.
			if outgrown() {
				return exitMemory
			}
			if gob.NewEncoder(out).Encode(a) != nil {
				return 1
			}
			return 0
		case <-late:
			return exitTime
		case <-watch:
			if outgrown() {
				return exitMemory
			}
		}
	}
}

func outgrown() bool {
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(memory)
	return memory[0].Value.Uint64()-memory[1].Value.Uint64() > uint64(MaxMemory)
}

func answer(q Question) Answer {
	expression, err := query.Compile(q.JQ, query.Limits{})
	if err != nil {
		return Answer{Error: err.Error()}
	}
	m := devices.NewMessage(q.Body)
	m.ID, m.Key, m.Attempt, m.Meta = q.ID, q.Key, q.Attempt, q.Meta
	value, gave, err := expression.Eval(context.Background(), m)
	if err != nil {
		return Answer{Error: err.Error()}
	}
	if !gave {
		return Answer{}
	}
	text, err := gojq.Marshal(value)
	if err != nil {
		return Answer{Error: err.Error()}
	}
	kept := min(len(text), int(MaxResult))
	return Answer{Result: strings.ToValidUTF8(string(text[:kept]), ""), Type: gojq.TypeOf(value), Cut: kept < len(text)}
}
