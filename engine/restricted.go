package engine

import (
	"context"

	"github.com/sluice-engine/sluice/repository"
)

type withoutRestrictedKey struct{}

// WithoutRestricted returns a context for anyone but an administrator. Under it
// the operations refuse or leave out the restricted versions of a message, and say so.
func WithoutRestricted(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutRestrictedKey{}, true)
}

func seesRestricted(ctx context.Context) bool {
	return ctx.Value(withoutRestrictedKey{}) == nil && !veiled(ctx)
}

// checkRestricted refuses an operation on a restricted version of a message, under [WithoutRestricted].
func checkRestricted(ctx context.Context, id int64, restricted bool) error {
	if restricted && !seesRestricted(ctx) {
		return refuse(ErrForbidden, "this version of message %d is restricted, because it may hold a secret; it needs the role administrator", id)
	}
	return nil
}

// scoped keeps a search of bodies away from restricted messages, under [WithoutRestricted].
func scoped(ctx context.Context, f repository.Filter) repository.Filter {
	f.SkipsRestricted = len(f.Contains) > 0 && !seesRestricted(ctx)
	return f
}

// withhold takes the restricted metadata and text out of a message, under [WithoutRestricted].
func (m *Message) withhold(ctx context.Context) {
	if seesRestricted(ctx) {
		return
	}
	m.Withheld, m.FinalWithheld = m.Restricted, m.FinalRestricted
	if m.Withheld {
		m.Meta = nil
	}
	if m.FinalWithheld {
		m.FinalMeta = nil
	}
	for i, step := range m.History {
		m.History[i] = step.ForOperators()
	}
}
