package engine_test

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestListingsPageThroughEveryFilter(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("fields: {parity: .n % 2, third: .n % 3}", one))
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		if strings.Contains(string(m.Body()), "5") {
			return devices.Filter("five")
		}
		return devices.Pass()
	})
	var bodies []string
	for n := range 30 {
		bodies = append(bodies, fmt.Sprintf(`{"n":%d}`, n))
	}
	ids := r.send("", bodies...)
	r.await(counts{Processed: 27, Filtered: 3})

	for name, c := range map[string]struct {
		filter record.Filter
		match  func(n int) bool
	}{
		"all":     {record.Filter{}, func(int) bool { return true }},
		"state":   {record.Filter{State: record.Filtered}, func(n int) bool { return n%10 == 5 }},
		"queued":  {record.Filter{State: record.Queued}, func(int) bool { return false }},
		"field":   {record.Filter{Fields: map[string]string{"third": "1"}}, func(n int) bool { return n%3 == 1 }},
		"fields":  {record.Filter{Fields: map[string]string{"third": "0", "parity": "1"}}, func(n int) bool { return n%6 == 3 }},
		"body":    {record.Filter{Contains: []byte(":2")}, func(n int) bool { return n == 2 || n >= 20 }},
		"literal": {record.Filter{Contains: []byte("%")}, func(int) bool { return false }},
		"mixed": {record.Filter{State: record.Processed, Fields: map[string]string{"parity": "1"}, Contains: []byte(":1")},
			func(n int) bool { return n == 1 || (n/10 == 1 && n%2 == 1 && n != 15) }},
	} {
		for _, oldestFirst := range []bool{true, false} {
			var want, got []string
			for n, id := range ids {
				if c.match(n) {
					want = append(want, id)
				}
			}
			if !oldestFirst {
				slices.Reverse(want)
			}
			l := inspect.Listing{Filter: c.filter, OldestFirst: oldestFirst, Limit: 4}
			for {
				page, err := r.q.Messages(t.Context(), l)
				r.must(err)
				got = append(got, idsOf(page.Messages)...)
				l.Cursor = page.NextCursor
				if l.Cursor == "" {
					break
				}
			}
			equalAll(t, name, got, want...)
		}
	}

	for _, bad := range []inspect.Listing{{Limit: 1001}, {Cursor: "x"}, {Filter: record.Filter{State: "lost"}},
		{Filter: record.Filter{Fields: map[string]string{"colour": "red"}}}} {
		if _, err := r.q.Messages(t.Context(), bad); !errors.Is(err, errs.ErrInvalid) {
			t.Errorf("%+v gave %v", bad, err)
		}
	}
}

func TestSearchFindsByFieldIDTraceAndSourceID(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("fields: {order: .order, parent: .parent}", one), "name: d\ndevices: [{name: q, type: queue, fields: {ref: .}}]")
	ids := r.emit(enginetest.Message("sqs-1", "", `{"order":"A-7"}`), enginetest.Message("sqs-2", "", `{"order":"B-1","parent":"A-7"}`))
	elsewhere := enginetest.Enqueue(t, r.MustQueue(t, "d", "q"), "", "A-7")
	trace := r.message(ids[1]).TraceID
	for term, want := range map[string][]string{
		"A-7": {elsewhere, ids[1], ids[0]}, "sqs-1": ids[:1], ids[1]: ids[1:], hex.EncodeToString(trace[:]): ids[1:], "A-": nil, "\x00": nil,
	} {
		found, err := r.Search(t.Context(), term, 0)
		r.must(err)
		var summaries []record.Summary
		for _, hit := range found.Hits {
			summaries = append(summaries, hit.Summary)
		}
		numbered, err := r.Numbered(t.Context(), term)
		r.must(err)
		if numbered != nil {
			summaries = append(summaries, numbered.Summary)
		}
		equalAll(t, "the result for "+term, idsOf(summaries), want...)
	}
}

func TestGroupsAreBoundedAndEachIsAFilter(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: moves many or large messages")
	}
	t.Parallel()
	r := newRig(t, channel("", one))
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		return devices.Fail(fmt.Errorf("erp answered %s for order %s", m.Body(), m.ID))
	})
	r.send("", "409", "422", "409", "422", "422")
	r.await(counts{Errored: 5})
	all, err := r.q.ErrorGroups(t.Context(), "")
	r.must(err)
	equal(t, "the groups", len(all.Groups), 2)
	largest := all.Groups[0]
	equal(t, "the largest", fmt.Sprint(largest.Count, " ", largest.Cause), "3 erp answered 422 for order #")
	equal(t, "its times are in order", largest.First.Before(largest.Last), true)
	equal(t, "purged", r.act(operate.BulkAction{Action: record.Purge, Filter: new(largest.Filter()), PerSecond: 10}).Done, 3)

	r.alter(`INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history)
		SELECT n, 1, 'errored', 1, 1, 0, 0, 'd' || n % 200, 'no ' || n, '' FROM generate_series(1001, 21000) n`)
	newest, err := r.q.ErrorGroups(t.Context(), "")
	r.must(err)
	equalAll(t, "examined, listed and unlisted", []int64{newest.Examined, int64(len(newest.Groups)), newest.Unlisted}, 20_000, 100, 10_000)
	older, err := r.q.ErrorGroups(t.Context(), newest.NextCursor)
	r.must(err)
	equal(t, "the older ones", fmt.Sprint(older.Examined, " ", older.Groups[0].Cause, older.NextCursor), "2 erp answered 409 for order #")
}
