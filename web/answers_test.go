package web

import (
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/web/auth"
)

const (
	answersChannel = `
name: orders
devices:
- {name: store, type: queue, fields: {order: .order, cust: .cust}}
- {name: partner, type: partner}
`
	targetChannel = "name: tgt\ndevices:\n- {name: q, type: queue}\n- {name: partner, type: partner}\n"
	answeredWell  = "answer processed"
)

// sendCopy sends an edited copy of a message, and returns its id. It replaces an original that has failed.
func (s *site) sendCopy(original, body string) string {
	s.t.Helper()
	sent := s.check(scenario{request: "POST " + apiStore + "/messages?copy=" + original, body: body, status: 201})
	return decode[struct{ ID string }](s.t, sent).ID
}

// actOn starts a job for one message. action has the job's other JSON fields.
func (s *site) actOn(id, action string) {
	s.t.Helper()
	s.check(scenario{request: "POST " + apiStore + "/actions", body: `{` + action + `,"ids":["` + id + `"]}`, status: 202})
}

func where(term string, has, lacks []string) scenario {
	return scenario{request: "GET /search?q=" + term, status: 200, has: has, lacks: lacks}
}

func TestOnlyAFixOrTheSameValueLetsACopyAnswer(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, answersChannel, targetChannel)
	filtered := s.enqueue("", `{"order":"F-1","do":"skip"}`)
	resent := s.enqueue("", `{"order":"G-1","do":"skip"}`)
	delivered := s.enqueue("", `{"order":"Z-1"}`)
	twice := s.enqueue("", `{"order":"T-1"}`)
	failed := s.enqueue("", `{"order":"R-1","cust":"ann","do":"refuse"}`)
	copied := s.enqueue("", `{"order":"J-1","do":"refuse"}`)
	s.await(counts{Filtered: 2, Processed: 2, Errored: 2})
	other := s.sendCopy(filtered, `{"order":"F-2"}`)
	s.sendCopy(resent, `{"order":"g-1"}`)
	s.sendCopy(delivered, `{"order":"Z-2","do":"refuse"}`)
	s.sendCopy(twice, `{"order":"T-1","do":"refuse"}`)
	fix := s.sendCopy(failed, `{"order":"R-8","cust":"ann","do":"refuse"}`)
	s.await(counts{Filtered: 2, Processed: 4, Errored: 4, Shelved: 1})
	s.check(where("R-1", parts("answer errored", "It was replaced by a fix with order R-8, which failed"), nil))
	s.sendCopy(fix, `{"order":"R-9","cust":"ann"}`)
	s.await(counts{Filtered: 2, Processed: 5, Errored: 3, Shelved: 2})

	target := s.node.MustQueue(t, "tgt", "q")
	s.actOn(delivered, `"action":"copy","to":"tgt/q"`)
	enginetest.AwaitCounts(t, target, counts{Processed: 1})
	if err := target.Pause(t.Context(), "admin", ""); err != nil {
		t.Fatal(err)
	}
	s.actOn(twice, `"action":"copy","to":"tgt/q"`)
	s.actOn(copied, `"action":"copy","to":"tgt/q"`)
	enginetest.AwaitCounts(t, target, counts{Processed: 1, Queued: 2})
	s.checkAll([]scenario{
		where("F-1", parts("answer filtered", "It was filtered", "does not count message "+other), nil),
		where("F-2", parts(answeredWell, "An edited copy was processed"), nil),
		where("G-1", parts(answeredWell, "An edited copy was processed"), nil),
		where("Z-1", parts(answeredWell, "It was processed in orders/store", "does not count 2 separate copies"), nil),
		where("Z-2", parts("answer errored", "An edited copy failed"), nil),
		where("T-1", parts("2 messages: 1 errored, 1 processed."), nil),
		where("J-1", parts("It failed at partner in orders/store", "a separate copy"), nil),
		where("R-1", parts(`>replaced</span>`, "It was replaced by a fix with order R-9, which was processed"), parts(answeredWell)),
		where("R-9", parts(answeredWell, "An edited copy was processed"), nil),
		where("ann", parts(answeredWell, "An edited copy was processed"), nil),
		{request: "GET /api/v1/traces/" + s.message(filtered).TraceID + "?message=" + filtered, status: 200, has: parts(`"It was filtered`)},
	})
}

func TestPartsAnswerOnlyForTheirOwnValue(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, `
name: orders
devices:
- {name: in, type: tap}
- {name: lines, type: split, by: lines}
- {name: store, type: queue, fields: {order: '.[0].order'}}
- {name: items, type: split, by: json}
- {name: parts, type: queue, fields: {order: .order}}
- {name: partner, type: partner}
`)
	s.tap.Emit(t.Context(), enginetest.Message("file", "", `[{"order":"A"}]`+"\n"+`[{"order":"B"},{"order":"C","do":"refuse"}]`))
	enginetest.AwaitCounts(t, s.node.MustQueue(t, "orders", "parts"), counts{Processed: 2, Errored: 1})
	s.await(counts{Processed: 2})
	s.checkAll([]scenario{
		where("A", parts(answeredWell), nil),
		where("B", parts(answeredWell, "It was processed in orders/parts"), nil),
		where("C", parts("answer errored"), nil),
		where("file", parts("the source id is file.", "3 messages: 1 errored, 2 processed"), nil),
		where("file%230", parts(answeredWell, "the source id is file#0."), nil),
	})
}

func TestAnExactHitDoesNotHideAnUnfinishedMessage(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, answersChannel)
	inside := s.enqueue("", `{"order":"ORD-55501","do":"refuse"}`)
	s.enqueue("", `{"order":"55501-B","do":"refuse"}`)
	s.enqueue("", `{"order":"DONE-55501"}`)
	hit := s.enqueue("", `{"order":"X-1","cust":"55501"}`)
	s.await(counts{Processed: 2, Errored: 2})
	offered := parts("55501-B", "ORD-55501")
	timeline := "GET /traces/" + s.message(hit).TraceID + "?q=55501"
	s.checkAll([]scenario{
		{request: timeline, headers: s.as(auth.Viewer), status: 200, has: offered, lacks: parts("said no")},
		{request: "GET /api/v1/audit?message=" + inside, status: 200, has: parts(`"viewer"`)},
		where("55501", append(parts("Found where cust is 55501."), offered...), parts("DONE-55501")),
		{request: "GET /api/v1/search?q=55501", status: 200, has: append(parts(`"matched_field":"cust"`, "partial_matches"), offered...)},
	})
	s.enqueue("", `{"order":"X-2","cust":"55501"}`)
	s.check(where("55501", append(parts(`id="also"`, `id="hits"`), offered...), nil))
}

func TestAMovedOrPurgedFixIsNotCalledProcessedOrFailed(t *testing.T) {
	t.Parallel()
	s := newSiteWith(t, answersChannel, targetChannel)
	first := s.enqueue("", `{"order":"M-1","do":"refuse"}`)
	second := s.enqueue("", `{"order":"P-1","do":"refuse"}`)
	s.await(counts{Errored: 2})
	moved := s.sendCopy(first, `{"order":"M-1","do":"refuse"}`)
	purged := s.sendCopy(second, `{"order":"P-1"}`)
	s.await(counts{Errored: 1, Processed: 1, Shelved: 2})
	s.actOn(purged, `"action":"purge"`)
	s.actOn(moved, `"action":"move","to":"tgt/q"`)
	target := s.node.MustQueue(t, "tgt", "q")
	enginetest.AwaitCounts(t, target, counts{Errored: 1})
	s.await(counts{Processed: 1, Shelved: 2})
	const unknown = "The fix has been purged, so its result is no longer known."
	for _, role := range []auth.Role{auth.Viewer, auth.Operator} {
		as := s.as(role)
		s.checkAll([]scenario{
			{request: "GET /messages/" + first, headers: as, status: 200, has: parts("(moved to tgt/q)", "was moved to tgt/q"), lacks: parts("processed")},
			{request: "GET /messages/" + moved, headers: as, status: 200, has: parts("It was moved to tgt/q"), lacks: parts("badge processed")},
			{request: "GET /api/v1/messages/" + moved, headers: as, status: 200, has: parts(`"moved_to":"tgt/q"`)},
			{request: "GET /search?q=M-1", headers: as, status: 200, has: parts("answer errored", "in tgt/q"), lacks: parts("badge processed")},
			{request: "GET /search?q=P-1", headers: as, status: 200, has: parts("It was replaced by a fix", unknown), lacks: parts("having failed")},
			{request: "GET /messages/" + second, headers: as, status: 200, has: parts(unknown), lacks: parts(`href="/messages/` + purged + `"`)},
		})
	}
	s.check(scenario{request: "POST /api/v1/channels/tgt/queues/q/actions", body: `{"action":"purge","filter":{"state":"errored"}}`, status: 202})
	enginetest.AwaitCounts(t, target, counts{})
	s.check(where("M-1", parts("was moved from orders/store to tgt/q, where it was not found"), parts(answeredWell)))
}

func TestArrivalsThatShareATraceAnswerSeparately(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	failing := enginetest.Message("first", "", `{"order_id":"A","do":"refuse"}`)
	passing := enginetest.Message("second", "", `{"order_id":"B"}`)
	failing.TraceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	passing.TraceID = failing.TraceID
	s.tap.Emit(t.Context(), failing, passing)
	s.await(counts{Errored: 1, Processed: 1})
	s.checkAll([]scenario{
		where("A", parts("answer errored", "It failed"), nil),
		where("B", parts(answeredWell, "It was processed", "badge errored", `Source id</dt><dd class="mono">second`), nil),
	})
}
