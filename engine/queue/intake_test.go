package queue

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/record"
)

var fromSource = Caller{Sender: "source", RunsPreQueue: true}

func orderedByBody() config.Queue {
	settings := config.DefaultQueue()
	settings.OrderBy = bodyExpression{}
	return settings
}

func prepareOne(t *testing.T, q *Queue, from Caller, m *devices.Message) record.Message {
	t.Helper()
	items, err := q.intake.prepare(t.Context(), from, m)
	if err != nil || len(items) != 1 {
		t.Fatalf("got %d items and the error %v, want one item", len(items), err)
	}
	return items[0].row
}

func TestIntakeLabelsAMessage(t *testing.T) {
	settings := orderedByBody()
	settings.Fields = map[string]devices.Expression{"f": bodyExpression{}}
	settings.Dedup = &config.Dedup{Key: bodyExpression{}, Window: time.Minute}
	q := newTestQueue(t, settings)
	stored := prepareOne(t, q, fromSource, newMessage("the source's key", "body"))
	if stored.Key != "body" || stored.Fields["f"] != "body" || stored.DedupKey != "body" || stored.OrderRule != q.rule {
		t.Errorf("the labels are wrong in %+v", stored)
	}
	if stored.DedupUntil.Sub(stored.ReceivedAt) != time.Minute || stored.RememberUntil.Sub(stored.ReceivedAt) != time.Hour {
		t.Errorf("the times are wrong in %+v", stored)
	}
	if !stored.Untouched() || stored.Sender != "source" {
		t.Errorf("want an untouched message from the source, got %+v", stored)
	}
}

func TestIntakeKeepsTheReceivedBodyAndLabelsTheChangedOne(t *testing.T) {
	q := newTestQueue(t, orderedByBody(), processorFunc(func(m *devices.Message) devices.Result {
		m.SetBody([]byte("changed"))
		return devices.Pass()
	}))
	stored := prepareOne(t, q, fromSource, newMessage("", "received"))
	if string(stored.Body) != "received" || string(stored.FinalBody) != "changed" || stored.Key != "changed" || stored.State != record.Queued {
		t.Errorf("from the source: %+v", stored)
	}
	if direct := prepareOne(t, q, Caller{}, newMessage("", "received")); !direct.Untouched() {
		t.Errorf("a message that is sent to the queue has passed the device: %+v", direct)
	}
}

func TestAMessageThatFailsAtIntakeIsLabelledAgainLater(t *testing.T) {
	bad := devices.Permanent(errors.New("bad"))
	badOrder := config.DefaultQueue()
	badOrder.OrderBy = bodyExpression{fail: func() error { return bad }}
	for device, q := range map[string]*Queue{
		"ahead": newTestQueue(t, orderedByBody(), processorFunc(func(*devices.Message) devices.Result { return devices.Fail(bad) })),
		"q":     newTestQueue(t, badOrder),
	} {
		stored := prepareOne(t, q, fromSource, newMessage("", "body"))
		if stored.State != record.Errored || stored.Device != device || stored.OrderRule != record.Unlabelled {
			t.Errorf("after a failure at %s: %+v", device, stored)
		}
	}
}

func TestIntakeRetriesLabelsAfterAFaultOfTheNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		settings := config.DefaultQueue()
		settings.OrderBy = bodyExpression{fail: func() error {
			calls++
			if calls < 3 {
				return errors.New("busy")
			}
			return nil
		}}
		stored := prepareOne(t, newTestQueue(t, settings), fromSource, newMessage("", "body"))
		if stored.Key != "body" || stored.State != record.Queued || calls != 3 {
			t.Errorf("after %d calls: %+v", calls, stored)
		}
	})
}

func TestASplitBeforeTheQueueGivesAGroupOfLabelledParts(t *testing.T) {
	q := newTestQueue(t, orderedByBody(), wordSplitter{})
	m := newMessage("", "one two")
	m.SourceID = "file"
	parts, err := q.intake.prepare(t.Context(), fromSource, m)
	var got []string
	for _, part := range parts {
		got = append(got, part.row.Key+" "+part.row.SourceID)
		if steps := record.Steps(part.row.History); len(steps) != 1 || steps[0].Parts != 2 || part.row.RunsPreQueue {
			t.Errorf("a part is %+v", part.row)
		}
	}
	if want := []string{"one file#0", "two file#1"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and the error %v, want %q", got, err, want)
	}
}

func TestASourcesFaultIsErroredWithoutABody(t *testing.T) {
	m := newMessage("", "")
	m.Fault = "the file is too large"
	stored := prepareOne(t, newTestQueue(t, config.DefaultQueue()), fromSource, m)
	if stored.State != record.Errored || stored.Device != "source" || stored.Reason != m.Fault || !stored.ErasesBody {
		t.Errorf("got %+v", stored)
	}
}

func TestEmitRefusesTheLaterMessagesOfARefusedKey(t *testing.T) {
	q := newTestQueue(t, config.DefaultQueue(), processorFunc(func(*devices.Message) devices.Result {
		return devices.Cancel(errors.New("down"))
	}))
	tooLarge := strings.Repeat("x", int(testMaxBody)+1)
	cancelled := Cancelled{Device: "ahead", Reason: "down"}
	verdicts := q.Emit(t.Context(), t.Context(), fromSource, []*devices.Message{
		newMessage("a", tooLarge), newMessage("b", "m"), newMessage("", tooLarge),
		newMessage("a", "m"), newMessage("b", "m"), newMessage("", "m"),
	})
	for i, want := range []error{devices.ErrTooLarge, cancelled, devices.ErrTooLarge, errEarlierRejected, errEarlierRejected, cancelled} {
		if got := verdicts[i].Err; !errors.Is(got, want) {
			t.Errorf("message %d has the error %v, want %v", i, got, want)
		}
	}
}

func TestACallerCanTellItsOwnTimeOutFromAnOutage(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	q := newTestQueue(t, config.DefaultQueue(), processorFunc(func(*devices.Message) devices.Result {
		cancel()
		return devices.Cancel(errors.New("down"))
	}))
	verdicts := q.Emit(ctx, t.Context(), fromSource, []*devices.Message{newMessage("a", "m")})
	if !errors.Is(verdicts[0].Err, context.Canceled) {
		t.Errorf("got %v", verdicts[0].Err)
	}
}
