package query

import (
	"bytes"
	"context"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/budget"
)

// A program runs inside the node only if its input is at most smallInput, and
// its results can be at most smallResult. Any other run happens in a worker.
const (
	smallInput  = 64 << 10
	smallResult = 4 << 20
)

// A runPlan says which message a program runs on, and whether it runs in this process.
type runPlan struct {
	// message is the caller's, or a copy whose body has only what the program reads.
	message *devices.Message
	local   bool
	// reserved is the memory in the node's budget that is freed after the run.
	reserved devices.Size
}

// plan decides where the program runs on a message. The caller must release the result, even with an error.
func (e *expression) plan(ctx context.Context, m *devices.Message) (p runPlan, err error) {
	p.message = m
	if err := ctx.Err(); err != nil {
		return p, err
	}
	readsPart := !e.readsText && !e.reads.isEmpty() && !e.reads.whole
	if readsPart && len(m.Body()) > smallInput {
		if err := e.narrow(ctx, &p); err != nil {
			return p, err
		}
	}
	size := e.inputSize(p.message)
	maxResult := e.cost.factor * float64(size+e.constantSize)
	p.local = size <= smallInput && maxResult <= smallResult
	if !p.local || e.reads.isEmpty() {
		return p, nil
	}
	unparsed := e.reader.unparsedSize(p.message)
	if err := budget.Reserve(ctx, unparsed); err != nil {
		return p, err
	}
	if p.message != m {
		p.reserved += unparsed
	}
	return p, nil
}

func (p runPlan) release(ctx context.Context) {
	if p.reserved > 0 {
		budget.Return(ctx, p.reserved)
	}
}

// narrow replaces a large body of JSON with the part that the program reads.
func (e *expression) narrow(ctx context.Context, p *runPlan) error {
	done := activity.MarkWaiting(ctx, "a large body to be read")
	var pieces [][]byte
	if text := e.reader.validJSON(p.message); text != nil {
		pieces = e.reads.pieces(text)
	}
	done()
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	// A copy of most of the body would cost more than it saves.
	if size == 0 || size > len(p.message.Body())/2 {
		return nil
	}
	// A worker parses a moderate body once for all of the message's programs.
	if size > smallInput && e.estimateMemory(p.message.Body()) <= e.limits.Memory/4 {
		return nil
	}
	if err := budget.Reserve(ctx, devices.Size(size)); err != nil {
		return err
	}
	narrowed := *p.message
	narrowed.SetBody(bytes.Join(pieces, nil))
	p.message = &narrowed
	p.reserved = devices.Size(size)
	return nil
}

// inputSize is how much of a message the program can see.
func (e *expression) inputSize(m *devices.Message) int {
	size := len(m.Key)
	if e.readsBody() {
		size += len(m.Body())
	}
	if e.readsMeta() {
		for name, value := range m.Meta {
			size += len(name) + len(value.Data)
		}
	}
	return size
}

func (e *expression) readsBody() bool { return e.readsText || !e.reads.isEmpty() }

func (e *expression) readsMeta() bool {
	return e.program.Language != languageJQ || slices.Contains(e.variables, "$meta")
}
