package devicetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
)

// batchFaults tests batches of one message, and then all the unusual bodies in
// one batch.
func batchFaults(ctx context.Context, b devices.BatchProcessor) error {
	alone := exercise(ctx, func(ctx context.Context, m *devices.Message) error { return batchFault(ctx, b, m) })
	if alone != nil {
		alone = fmt.Errorf("in batches of one:\n%w", alone)
	}
	_, keepsKeys := b.(devices.KeyKeeper)
	var (
		testMessages []testMessage
		messages     []*devices.Message
	)
	// Each body comes twice, so that a KeyKeeper gets good messages after bad
	// ones.
	for i, unusual := range slices.Repeat(unusualBodies(), 2) {
		s := newTestMessage(300+i, unusual.body)
		s.message.Key = strconv.Itoa(i)
		if keepsKeys {
			s.message.Key = []string{"a", "b", ""}[i%3]
		}
		testMessages = append(testMessages, s)
		messages = append(messages, s.message)
	}
	return errors.Join(alone, guard("a batch of odd bodies", func() error {
		fault := batchFault(ctx, b, messages...)
		for _, s := range testMessages {
			fault = errors.Join(fault, s.changesInPlace())
		}
		return fault
	}))
}

func batchFault(ctx context.Context, b devices.BatchProcessor, messages ...*devices.Message) (fault error) {
	given := slices.Clone(messages)
	results := b.ProcessBatch(ctx, given)
	switch {
	case len(results) != len(messages):
		return fmt.Errorf("it gave %d results for %d messages", len(results), len(messages))
	case !slices.Equal(given, messages):
		return errors.New("it reordered the batch")
	}
	stopped := map[string]bool{}
	for i, result := range results {
		key := messages[i].Key
		switch {
		case !stopped[key]:
			fault = errors.Join(fault, resultFault(result))
			cancelledOrFailed := result.Outcome == devices.Cancelled || result.Outcome == devices.Failed
			stopped[key] = key != "" && cancelledOrFailed
		case result.Outcome == devices.Passed:
			fault = errors.Join(fault, fmt.Errorf("it passed message %d after an earlier one of its key had stopped", i))
		}
	}
	return fault
}
