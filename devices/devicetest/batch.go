package devicetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
)

// batchFaults tries batches of one, and then all the odd bodies in one call.
func batchFaults(ctx context.Context, b devices.BatchProcessor) error {
	alone := exercise(ctx, func(ctx context.Context, m *devices.Message) error { return batchFault(ctx, b, m) })
	if alone != nil {
		alone = fmt.Errorf("in batches of one:\n%w", alone)
	}
	_, keepsKeys := b.(devices.KeyKeeper)
	var (
		specimens []specimen
		messages  []*devices.Message
	)
	// Each body comes twice, so that a keeper meets good ones after bad ones.
	for i, odd := range slices.Repeat(oddBodies(), 2) {
		s := newSpecimen(300+i, odd.body)
		s.message.Key = strconv.Itoa(i)
		if keepsKeys {
			s.message.Key = []string{"a", "b", ""}[i%3]
		}
		specimens, messages = append(specimens, s), append(messages, s.message)
	}
	return errors.Join(alone, guard("a batch of odd bodies", func() error {
		fault := batchFault(ctx, b, messages...)
		for _, s := range specimens {
			fault = errors.Join(fault, s.damage())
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
		switch key := messages[i].Key; {
		case !stopped[key]:
			fault = errors.Join(fault, resultFault(result))
			stopped[key] = key != "" && (result.Outcome == devices.Cancelled || result.Outcome == devices.Failed)
		case result.Outcome == devices.Passed:
			fault = errors.Join(fault, fmt.Errorf("it passed message %d after an earlier one of its key had stopped", i))
		}
	}
	return fault
}
