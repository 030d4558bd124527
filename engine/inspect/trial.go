package inspect

import (
	"context"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/sandbox/query/trial"
	"github.com/sluice-engine/sluice/internal/units"
)

// maxTrials is how many expressions a node tries at once.
const maxTrials = 2

// TryJQ runs an expression on a stored message, as received or, if final, as it
// left or will resume.
func (in *Inspector) TryJQ(ctx context.Context, m *Message, final bool, jq string) (trial.Response, error) {
	restricted := m.Restricted || (final && m.FinalRestricted)
	if err := in.policy.requireVersion(m.ID, restricted); err != nil {
		return trial.Response{}, err
	}
	if err := checkTrial(m, final, jq); err != nil {
		return trial.Response{}, err
	}
	select {
	case in.trials <- struct{}{}:
		defer func() { <-in.trials }()
	case <-time.After(trial.MaxTime):
		return trial.Response{}, errs.New(errs.ErrFull,
			"this node tries %d expressions at once, and is busy with others; try again in a moment", maxTrials)
	}
	id := strconv.FormatInt(m.ID, 10)
	body, err := in.Body(ctx, id, final, 0)
	if err != nil {
		return trial.Response{}, err
	}
	q := trial.Request{JQ: jq, ID: id, Key: m.Key, Attempt: 1, Body: body, Meta: m.Meta}
	if channel, err := in.snapshot().Channel(m.Channel); err == nil {
		q.Scope = channel.Scope
	}
	if final {
		q.Attempt = max(1, int(m.Attempts))
		q.Meta = m.FinalMeta
	}
	answer, err := trial.Run(ctx, q)
	if err != nil {
		return answer, errs.New(errs.ErrUnavailable, "the process that tries jq did not run: %v", err)
	}
	return answer, nil
}

func checkTrial(m *Message, final bool, jq string) error {
	size := m.Size
	final = final && m.Changed
	if final {
		size = m.FinalSize
	}
	switch {
	case len(jq) > int(trial.MaxExpression):
		return errs.New(errs.ErrTooLarge, "the expression has %d bytes, and at most %s can be tried",
			len(jq), units.FormatSize(trial.MaxExpression))
	case m.Erased:
		return errErased(m.Summary)
	case final && m.Cut:
		return errs.New(errs.ErrErased,
			"the body of message %d was not kept whole as it left, as the queue's history settings say; try it as received", m.ID)
	case devices.Size(size) > trial.MaxBody:
		return errs.New(errs.ErrTooLarge, "the body has %d bytes, and jq can be tried on at most %s", size, units.FormatSize(trial.MaxBody))
	}
	return nil
}
