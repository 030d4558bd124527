package engine

import (
	"context"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/query/trial"
	"github.com/sluice-engine/sluice/internal/units"
)

// maxTrials is how many expressions a node tries at once.
const maxTrials = 2

// TryJQ runs an expression on a stored message, as received or, if final, as it
// left or will resume.
func (e *Engine) TryJQ(ctx context.Context, m *Message, final bool, jq string) (trial.Answer, error) {
	if err := checkRestricted(ctx, m.ID, m.Restricted || final && m.FinalRestricted); err != nil {
		return trial.Answer{}, err
	}
	if err := checkTrial(m, final, jq); err != nil {
		return trial.Answer{}, err
	}
	select {
	case e.trials <- struct{}{}:
		defer func() { <-e.trials }()
	case <-time.After(trial.MaxTime):
		return trial.Answer{}, refuse(ErrFull, "this node tries %d expressions at once, and is busy with others; try again in a moment", maxTrials)
	}
	id := strconv.FormatInt(m.ID, 10)
	body, err := e.Body(ctx, id, final, 0)
	if err != nil {
		return trial.Answer{}, err
	}
	q := trial.Question{JQ: jq, ID: id, Key: m.Key, Attempt: 1, Body: body, Meta: m.Meta}
	if final {
		q.Attempt, q.Meta = max(1, int(m.Attempts)), m.FinalMeta
	}
	answer, err := trial.Run(ctx, q)
	if err != nil {
		return answer, refuse(ErrUnavailable, "the process that tries jq did not run: %v", err)
	}
	return answer, nil
}

func checkTrial(m *Message, final bool, jq string) error {
	size := m.Size
	if final = final && m.Changed; final {
		size = m.FinalSize
	}
	switch {
	case len(jq) > int(trial.MaxExpression):
		return refuse(ErrTooLarge, "the expression has %d bytes, and at most %s can be tried", len(jq), units.FormatSize(trial.MaxExpression))
	case m.Erased:
		return erased(m.Summary)
	case final && m.Cut:
		return refuse(ErrErased, "the body of message %d was not kept whole as it left, as the queue's history settings say; try it as received", m.ID)
	case devices.Size(size) > trial.MaxBody:
		return refuse(ErrTooLarge, "the body has %d bytes, and jq can be tried on at most %s", size, units.FormatSize(trial.MaxBody))
	}
	return nil
}
