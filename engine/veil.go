package engine

import (
	"context"

	"github.com/sluice-engine/sluice/repository"
)

type veilKey struct{}

// WithoutContent returns a context for someone who may see keys and declared
// fields, and no other part of a message. Under it the operations refuse
// bodies and searches of them, and leave out metadata, reasons, logs and
// exchanges, which may quote a body.
func WithoutContent(ctx context.Context) context.Context {
	return context.WithValue(ctx, veilKey{}, true)
}

func veiled(ctx context.Context) bool { return ctx.Value(veilKey{}) != nil }

// hidden stands for a cause that is left out.
const hidden = "the cause is shown to operators"

// needContent refuses an operation that would show or search content, under [WithoutContent].
func needContent(ctx context.Context, what string) error {
	if veiled(ctx) {
		return refuse(ErrForbidden, "%s needs the role operator", what)
	}
	return nil
}

// veil takes the content out of summaries, under [WithoutContent].
func veil(ctx context.Context, messages []repository.Summary) []repository.Summary {
	if veiled(ctx) {
		for i := range messages {
			messages[i].Reason = ""
		}
	}
	return messages
}

func (m *Message) veil(ctx context.Context) {
	if !veiled(ctx) {
		return
	}
	m.Reason, m.Meta, m.FinalMeta = "", nil, nil
	for i := range m.History {
		step := &m.History[i]
		step.Reason, step.Log, step.Exchange = "", nil, nil
	}
}
