package erasure_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestAnErasureOutlastsAttemptsInFlightOnAnotherNode(t *testing.T) {
	t.Parallel()
	r := newRig(t, ordersChannel)
	orders := r.queue("orders/store")
	r.send("orders/store", "", "", order(ann, "1", "hang"))
	r.send("orders/store", "", "", order(ann, "2", "pass")) // it waits in the owner's memory
	<-r.hanging

	// The second node has no channel, so the first stays the owner. It delivers bob's messages all the time.
	second := r.Setup
	second.Channels = nil
	second.Options.Node = "two"
	r.Node = enginetest.Start(t, second)
	var sent []string
	var traffic sync.WaitGroup
	defer traffic.Wait()
	running, stop := context.WithCancel(t.Context())
	defer stop()
	traffic.Go(func() {
		for i := range 2000 {
			body := order(bob, strconv.Itoa(i), "pass")
			if _, _, err := orders.Enqueue(t.Context(), enginetest.Message("", "", body)); err != nil {
				t.Error(err)
			}
			sent = append(sent, body)
			if !backoff.Sleep(running, 5*time.Millisecond) {
				return
			}
		}
	})
	id := r.start(ann, true)
	r.awaitErasure(id, "attempts in flight")
	if again := r.start(strings.ToUpper(ann), true); again != id {
		t.Errorf("the same request made the erasures %s and %s", id, again)
	}
	// This one arrives after the person's messages were removed.
	enginetest.Enqueue(t, orders, "", order(ann, "3", "later"))
	r.awaitRows(`SELECT count(*)::text FROM sluice.wish`, "1")
	close(r.release)
	receipt := r.awaitErasure(id, "")
	stop()
	traffic.Wait()

	if receipt.State() != "done" || receipt.Total().Removed != 3 {
		t.Errorf("the receipt is %+v", receipt)
	}
	r.await("orders/store", counts{Processed: int64(len(sent))})
	r.await("orders/sent", counts{Processed: int64(len(sent))})
	r.wantErased()
	r.mu.Lock()
	defer r.mu.Unlock()
	delivered := slices.DeleteFunc(r.delivered, func(body string) bool { return body == order(ann, "1", "hang") })
	if !slices.Equal(delivered, sent) {
		t.Errorf("the partner got\n%q\nwant\n%q", delivered, sent)
	}
}

func TestAnotherNodeFinishesAnErasure(t *testing.T) {
	t.Parallel()
	r := newRig(t, ordersChannel)
	r.send("orders/store", "", "", order(ann, "1", "hang"))
	<-r.hanging
	id := r.start(ann, true)
	r.awaitErasure(id, "attempts in flight")
	// A lock keeps the stopping node from finishing it.
	r.exec(`BEGIN; SELECT FROM sluice.erasure FOR UPDATE`)
	r.StopNow()
	r.exec(`ROLLBACK`)
	r.wantRows(`SELECT (finished_at IS NULL)::text FROM sluice.erasure`, "true")

	r.Node = enginetest.Start(t, r.Setup)
	r.wantReceipt(r.awaitErasure(id, ""), "done", "orders/store queued 1 0 0")
	r.wantErased()
}

func TestRequestsThatArriveTogetherMakeOneErasure(t *testing.T) {
	t.Parallel()
	r := newRig(t, ordersChannel)
	var clicks sync.WaitGroup
	for range 4 {
		clicks.Go(func() {
			if _, err := r.Erasures.Start(t.Context(), request(ann, true), "token"); err != nil {
				t.Error(err)
			}
		})
	}
	clicks.Wait()
	id := r.rows(`SELECT id::text FROM sluice.erasure`)
	first := r.awaitErasure(id, "")
	again, err := r.Erasures.Start(t.Context(), request(ann, true), "token")
	r.must(err)
	other, err := r.Erasures.Start(t.Context(), request(bob, true), "token")
	r.must(err)
	if again.ID != first.ID || other.ID == first.ID {
		t.Errorf("after the erasure %d, the same request gives %d, and another %d", first.ID, again.ID, other.ID)
	}
}
