package main

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func sendTo(s *sink) string { return `name: erp, type: http-send, url: "` + s.url + `/{{ .n }}"` }

func TestAChangedOrderKeepsTheOrderOfWaitingMessages(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for name, change := range map[string][2]string{
		"a key and lanes":  {"concurrency: 1", "concurrency: 8, order_by: .customer"},
		"lanes alone":      {"concurrency: 1", "concurrency: 8"},
		"another key":      {"concurrency: 8, order_by: .customer", "concurrency: 8, order_by: .n"},
		"lanes of batches": {"mode: batch, order_by: .customer", "mode: batch, concurrency: 8, order_by: .n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var refusesFirst atomic.Bool
			refusesFirst.Store(true)
			s := newSink(t, func(path string) int {
				if path == "1" && refusesFirst.Load() {
					return http.StatusServiceUnavailable
				}
				return http.StatusOK
			})
			dir := writeChannel(t, ordersWith("name: store, type: queue, "+change[0], sendTo(s)))
			url := pgtest.URL(t)
			p := serveCapped(t, nil, dir, url)
			p.post(store+"/messages", `{"customer":"ann","n":1}`)
			p.post(store+"/messages", `{"customer":"ann","n":2}`)
			p.reloadWith(dir, ordersWith("name: store, type: queue, "+change[1], sendTo(s)))
			third := p.post(store+"/messages", `{"customer":"ann","n":3}`)
			p.awaitWaitingReason(third, "order_by or concurrency has changed")

			p.kill()
			p = serveCapped(t, nil, dir, url)
			p.awaitWaitingReason(third, "order_by or concurrency has changed")
			refusesFirst.Store(false)
			s.want("1", "2", "3")
		})
	}
}

// newSlowSink answers each of the paths 1 to n sooner than the one before, so that sends which overlap end out of order.
func newSlowSink(t *testing.T, n int, refuses *atomic.Bool) *sink {
	return newSink(t, func(path string) int {
		if refuses.Load() {
			return http.StatusBadRequest
		}
		number, _ := strconv.Atoi(path)
		time.Sleep(time.Duration(n-number) * 60 * time.Millisecond)
		return http.StatusOK
	})
}

func sendNumbers(p *process, from, to int) {
	for n := from; n <= to; n++ {
		p.post(store+"/messages", fmt.Sprintf(`{"customer":"ann","account":"a1","n":%d}`, n))
	}
}

func TestMessagesThatReturnAfterAChangedOrderKeepTheirOrder(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for name, before := range map[string]string{"strict": "concurrency: 1", "another key": "concurrency: 4, order_by: .account"} {
		const after = "name: store, type: queue, concurrency: 4, order_by: .customer"
		t.Run("requeued from "+name, func(t *testing.T) {
			t.Parallel()
			var refuses atomic.Bool
			refuses.Store(true)
			s := newSlowSink(t, 6, &refuses)
			dir := writeChannel(t, ordersWith("name: store, type: queue, "+before, sendTo(s)))
			p := serveCapped(t, nil, dir, pgtest.URL(t))
			sendNumbers(p, 1, 4)
			p.awaitQueue("store", counts{Errored: 4})
			p.reloadWith(dir, ordersWith(after, sendTo(s)))
			sendNumbers(p, 5, 5)
			p.awaitQueue("store", counts{Errored: 5})
			refuses.Store(false)
			p.post(store+"/pause", "")
			p.post(store+"/actions", `{"action":"requeue","filter":{"state":"errored"}}`)
			sendNumbers(p, 6, 6)
			p.awaitQueue("store", counts{Queued: 6})
			p.post(store+"/resume", "")
			s.want("1", "2", "3", "4", "5", "6")
		})
		t.Run("delayed from "+name, func(t *testing.T) {
			t.Parallel()
			const delay = "name: later, type: delay, for: 3s, when: .n > 0"
			s := newSlowSink(t, 4, new(atomic.Bool))
			dir := writeChannel(t, ordersWith("name: store, type: queue, "+before, delay, sendTo(s)))
			p := serveCapped(t, nil, dir, pgtest.URL(t))
			sendNumbers(p, 1, 4)
			p.reloadWith(dir, ordersWith(after, delay, sendTo(s)))
			sendNumbers(p, 0, 0)
			p.awaitQueue("store", counts{Processed: 5})
			if got := slices.DeleteFunc(s.received(), func(n string) bool { return n == "0" }); !slices.IsSorted(got) {
				t.Errorf("the partner has %v", got)
			}
		})
	}
}

func TestAChangedOrderIsKeptInTheNextQueue(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const tuned, lanes = "concurrency: 4, order_by: .customer", "concurrency: 4"
	for name, c := range map[string]struct{ first, second, paused string }{
		"strict, waiting in the first":       {"concurrency: 1", "concurrency: 1", "store"},
		"another key, waiting in the first":  {"concurrency: 4, order_by: .account", lanes, "store"},
		"another key, waiting in the second": {"concurrency: 4, order_by: .account", lanes, "next"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSlowSink(t, 5, new(atomic.Bool))
			channel := func(first, second string) string {
				return ordersWith("name: store, type: queue, "+first, "name: next, type: queue, "+second, sendTo(s))
			}
			dir := writeChannel(t, channel(c.first, c.second))
			p := serveCapped(t, nil, dir, pgtest.URL(t))
			paused := "/api/v1/channels/orders/queues/" + c.paused
			p.post(paused+"/pause", "")
			sendNumbers(p, 1, 3)
			p.awaitQueue(c.paused, counts{Queued: 3})
			p.reloadWith(dir, channel(tuned, lanes))
			sendNumbers(p, 4, 5)
			p.awaitQueue(c.paused, counts{Queued: 5})
			p.post(paused+"/resume", "")
			s.want("1", "2", "3", "4", "5")
		})
	}
}

func TestNewKeysWaitForAPausedKeyOfTheOldOrder(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	s := newSink(t, nil)
	dir := writeChannel(t, ordersWith("name: store, type: queue, concurrency: 8, order_by: .customer", sendTo(s)))
	p := serveCapped(t, nil, dir, pgtest.URL(t))
	p.post(store+"/keys/pause", `{"key":"ann"}`)
	first := p.post(store+"/messages", `{"customer":"ann","n":1}`)
	p.reloadWith(dir, ordersWith("name: store, type: queue, concurrency: 8, order_by: '.customer | ascii_upcase'", sendTo(s)))
	p.awaitWaitingReason(p.post(store+"/messages", `{"customer":"ann","n":2}`), "message "+first+" is one of them")
	p.post(store+"/keys/resume", `{"key":"ann"}`)
	s.want("1", "2")
}

func TestAFailingOrderByErrorsItsMessageUntilItIsFixed(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	s := newSink(t, nil)
	channel := func(orderBy string) string {
		return ordersWith(fmt.Sprintf("name: store, type: queue, concurrency: 8, order_by: '%s', fields: {n: .n}", orderBy), sendTo(s))
	}
	dir := writeChannel(t, channel(".customer.id"))
	p := serveCapped(t, nil, dir, pgtest.URL(t))
	id := p.post(store+"/messages", `{"customer":"ann","n":1}`)
	requeue := func() { p.post(store+"/actions", `{"action":"requeue","ids":["`+id+`"]}`) }
	if m := p.stored(id); m.State != "errored" || !strings.Contains(m.Reason, "order_by: jq: expected an object") || m.Fields["n"] != "1" {
		t.Fatalf("the message is %+v", m)
	}

	p.reloadWith(dir, channel(".customer | .id? // ."))
	p.post(store+"/keys/pause", `{"key":"ann"}`)
	requeue()
	p.awaitWaitingReason(id, `waiting for its key "ann"`)
	p.post(store+"/keys/resume", `{"key":"ann"}`)
	s.want("1")
}

func TestACopyGoesThroughTheDevicesBeforeItsNewQueue(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	s := newSink(t, nil)
	dir := writeChannel(t, ordersWith("name: store, type: queue"))
	addChannel(t, dir, "sales", "name: sales\ndevices:\n- {name: in, type: timer, cron: '@yearly'}\n"+
		"- {name: open, type: transform, jq: .order}\n- {name: lines, type: split, items: .lines}\n"+
		"- {name: store, type: queue, order_by: .n, fields: {n: .n}}\n- {"+sendTo(s)+"}\n")
	p := serveCapped(t, nil, dir, pgtest.URL(t))
	p.importAll(1, true, func(int) string { return `{"order":{"lines":[{"n":7},{"n":8}]}}` })
	p.await(counts{Processed: 1})
	p.post(store+"/actions", `{"action":"copy","ids":["1"],"to":"sales/store"}`)
	s.want("7", "8")
	if m := p.stored("2"); m.Key != "7" || m.Fields["n"] != "7" {
		t.Errorf("the first part of the copy is %+v", m)
	}
}
