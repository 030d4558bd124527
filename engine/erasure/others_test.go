package erasure_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// mailChannel is ordered by a value that is not the erasure's field, and its second queue has keys and no fields.
const mailChannel = `
name: mail
devices:
- {name: store, type: queue, fields: {customer: .customer, id: .id}, order_by: .id, on_error: hold}
- {name: partner, type: partner}
- {name: sent, type: queue}
`

const auditSQL = `SELECT path || ' ' || detail FROM sluice.audit ORDER BY id`

func (r *rig) audit(path, detail string) {
	r.t.Helper()
	_, err := r.conn.Exec(r.t.Context(), `
		INSERT INTO sluice.audit (actor, token, address, action, path, detail, outcome) VALUES ('olga', '', '', 'act', $1, $2, 'done')`, path, detail)
	r.must(err)
}

// sendCopy sends an edited copy, and returns its id.
func (r *rig) sendCopy(address, original, body string) string {
	r.t.Helper()
	sent, err := r.queue(address).Send(r.t.Context(), operate.Draft{CopyOf: original, Body: []byte(body)})
	r.must(err)
	return sent.ID
}

func (r *rig) dailyTotals() []telemetry.DailyTotal {
	r.t.Helper()
	db, err := repository.Open(r.t.Context(), r.Setup.URL)
	r.must(err)
	defer db.Close()
	totals, err := monitor.DailyTotals(r.t.Context(), db, 0, time.Now().AddDate(0, 0, -2), time.Now().AddDate(0, 0, 2))
	r.must(err)
	return totals
}

func (r *rig) wantDailyTotals(want []telemetry.DailyTotal) {
	r.t.Helper()
	if got := r.dailyTotals(); len(want) == 0 || fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Errorf("the daily totals are %+v, want %+v", got, want)
	}
}

func TestALongerValueIsAnotherPerson(t *testing.T) {
	t.Parallel()
	r := newRig(t, ordersChannel)
	erased := []string{"ann@ex.org", "C-1200", "Ann Lee"}
	others := []string{"mary-ann@ex.org", "d'ann@ex.org", "ann@ex.org.uk", "C-1200-B", "C-1200/2", "Mary Ann Lee"}
	everyone := slices.Concat(others, erased)
	for _, customer := range everyone {
		r.send("orders/store", "ev-"+customer, "", order(customer, "1", "pass"))
	}
	r.await("orders/sent", counts{Processed: int64(len(everyone))})
	pause := func(customers []string) {
		for _, customer := range customers {
			r.must(r.queue("orders/store").PauseKey(t.Context(), customer, "olga", ""))
			r.audit("/pause", `key "`+customer+`"`)
		}
	}
	const pausedSQL = `SELECT key FROM sluice.paused_key ORDER BY key`
	pause(others)
	paused, audited := r.rows(pausedSQL), r.rows(auditSQL)
	pause(erased)
	before := r.rows(wholeRowsSQL(`key <> ALL ('{` + strings.Join(erased, ",") + `}')`))

	for _, customer := range erased {
		r.wantReceipt(r.erase(customer, true), "done", "orders/sent processed 1 0 0", "orders/store processed 1 0 0")
	}
	r.wantRows(wholeRowsSQL("true"), before)
	r.wantRows(pausedSQL, paused)
	r.wantRows(auditSQL, audited+strings.Repeat("\n"+`/pause key "[erased]"`, len(erased)))
	r.wantRows(`SELECT source_id FROM sluice.arrival WHERE message_id NOT IN (SELECT id FROM sluice.message)`, "")
}

func TestWhatMayBeAnotherPersonsStaysAndIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, ordersChannel)
	// No message shows any more that these are other people.
	var ids []string
	for _, customer := range []string{"mary-ann@ex.org", "C-1200/2"} {
		ids = append(ids, r.send("orders/store", "ev-"+customer, "", order(customer, "1", "skip")))
	}
	r.await("orders/store", counts{Filtered: 2})
	r.act("orders/store", operate.BulkAction{Action: record.Purge, IDs: ids})
	r.must(r.queue("orders/store").PauseKey(t.Context(), "C-1200/2", "olga", ""))
	r.audit("/pause", `key "mary-ann@ex.org"`)
	const keysSQL = `SELECT source_id FROM sluice.known_id UNION SELECT key FROM sluice.paused_key UNION SELECT detail FROM sluice.audit ORDER BY 1`
	before := r.rows(keysSQL)

	for value, want := range map[string]string{
		"ann@ex.org": "map[audit entries:1 dedup keys:1 source ids:1]",
		"C-1200":     "map[dedup keys:1 paused keys:1 source ids:1]",
	} {
		receipt := r.erase(value, true)
		if receipt.State() != "incomplete" || fmt.Sprint(receipt.Doubtful) != want {
			t.Errorf("the receipt for %s is %+v", value, receipt)
		}
	}
	r.wantRows(keysSQL, before)
}

func TestSluicesOwnNamesAndWordsStay(t *testing.T) {
	t.Parallel()
	r := newRig(t, strings.Replace(ordersChannel, "name: sent", "name: erp-1", 1))
	values := []string{"Store", "ERP-1", "Over", "Queues"}
	for _, customer := range append(values, bob) {
		r.send("orders/store", "", "", order(customer, "1", "pass"))
	}
	r.await("orders/erp-1", counts{Processed: 5})
	r.audit("/channels/orders/queues/store", "job 1: Copy 2 messages to orders/erp-1")
	audited := r.rows(auditSQL)
	before := r.rows(wholeRowsSQL(`key = '` + bob + `'`))

	for _, value := range values {
		receipt := r.erase(value, true)
		// Only a name is known to be Sluice's. A word in a log is reported.
		isName := value == "Store" || value == "ERP-1"
		if receipt.Total().Removed != 2 || receipt.Mentions > 0 || receipt.IsName != isName || (isName && receipt.State() != "done") {
			t.Errorf("the receipt for %s is %+v", value, receipt)
		}
	}
	r.wantRows(wholeRowsSQL("true"), before)
	r.wantRows(auditSQL, audited)
}

func TestACopyForSomeoneElseStaysAndSoDoesItsTemplate(t *testing.T) {
	t.Parallel()
	r := newRig(t, ordersChannel)
	template := r.send("orders/store", "", "", order(ann, "1", "pass"))
	r.await("orders/sent", counts{Processed: 1})
	r.must(r.queue("orders/store").PauseKey(t.Context(), bob, "olga", ""))
	r.must(r.queue("orders/store").PauseKey(t.Context(), "cy@example.com", "olga", ""))
	before := r.rows(wholeRowsSQL("true"))

	r.sendCopy("orders/store", template, order("cy@example.com", "2", "pass"))
	receipt := r.erase("cy@example.com", true)
	r.wantReceipt(receipt, "done", "orders/store queued 1 0 0")
	if fmt.Sprint(receipt.SparedIDs) != "["+template+"]" {
		t.Errorf("the receipt is %+v", receipt)
	}
	r.wantRows(wholeRowsSQL("true"), before)

	forBob := r.sendCopy("orders/store", template, order(bob, "3", "pass"))
	dryRun, err := r.Erasures.DryRun(t.Context(), request(ann, true))
	r.must(err)
	receipt = r.erase(ann, true)
	r.wantReceipt(receipt, "done", "orders/sent processed 1 0 0", "orders/store processed 1 0 0")
	for _, result := range []record.ErasureResult{dryRun, receipt.ErasureResult} {
		if result.Spared != 1 || fmt.Sprint(result.SparedIDs) != "["+forBob+"]" || result.Total().Removed != 2 {
			t.Errorf("the result is %+v", result)
		}
	}
	r.must(r.queue("orders/store").ResumeKey(t.Context(), bob))
	r.await("orders/sent", counts{Processed: 1})
	r.wantErased()
}

func TestAFixAndItsOriginalAreRemovedTogether(t *testing.T) {
	t.Parallel()
	mistyped := strings.Replace(ann, ".com", ",com", 1)
	r := newRig(t, strings.Replace(mailChannel, "{name: sent, type: queue}", "{name: sent, type: queue, fields: {customer: .customer}}", 1))
	for _, value := range []string{ann, mistyped} {
		original := r.send("mail/store", "", "", order(mistyped, "1", "refuse"))
		r.await("mail/store", counts{Errored: 1})
		r.sendCopy("mail/store", original, order(ann, "1", "pass"))
		r.await("mail/sent", counts{Processed: 1})
		r.wantReceipt(r.erase(value, false), "done", "mail/sent processed 1 0 0", "mail/store processed 1 0 0", "mail/store shelved 1 0 0")
		r.wantRows(wholeRowsSQL("true"), "")
		r.wantConsistent()
	}
}

func TestAnEmptiedAncestorLosesItsKeyAndFields(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
name: late
devices:
- {name: store, type: queue, fields: {id: .id}, order_by: .id}
- {name: sent, type: queue, fields: {customer: .customer}}
`)
	r.send("late/store", "event-1", "", order("42", ann, "pass"))
	r.await("late/sent", counts{Processed: 1})
	receipt := r.erase("42", false)
	r.wantReceipt(receipt, "done", "late/sent processed 1 0 0", "late/store processed 0 1 0")
	if receipt.SharedIDs != 1 {
		t.Errorf("the receipt is %+v", receipt)
	}
	r.wantErased()
}

func TestWhatIsLinkedToARemovedMessageGoesWithoutTheValue(t *testing.T) {
	t.Parallel()
	r := newRig(t, mailChannel)
	r.send("mail/store", ann+"-7", "", order("42", ann, "down"))
	r.send("mail/store", ann+"-8", "", order("42", ann, "pass"))
	r.awaitRows(`SELECT count(*)::text FROM sluice.device_streak WHERE cause LIKE '503%'`, "1")
	r.exec(`
		INSERT INTO sluice.receipt VALUES (now() + '1 day', false, 'origin', '` + ann + `-7', 'handle');
		INSERT INTO sluice.stall SELECT 99, 1, now(), json_build_array(json_build_object('message', min(id), 'cause', '` + ann + `')) FROM sluice.message`)
	totals := r.dailyTotals()

	r.wantReceipt(r.erase("42", true), "done", "mail/store queued 2 0 0")
	r.wantDailyTotals(totals)
	r.Stop()
	r.log.Reset() // it has the partner's reply
	r.wantErased()
}

func TestOtherPeoplesPartsOfThePersonsFileStay(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
name: rows
devices:
- {name: whole, type: queue, fields: {customer: '"42"'}}
- {name: lines, type: split, by: lines}
- {name: parts, type: queue, fields: {customer: .customer}}
`)
	r.send("rows/whole", "upload", "", order("42", "1", "pass")+"\n"+order(bob, "2", "pass"))
	r.await("rows/parts", counts{Processed: 2})
	receipt := r.erase("42", true)
	r.wantReceipt(receipt, "done", "rows/parts processed 1 0 0", "rows/whole processed 1 0 0")
	if receipt.Spared != 1 {
		t.Errorf("the receipt is %+v", receipt)
	}
	r.wantRows(`SELECT source_id FROM sluice.known_id WHERE source_id = 'upload' AND expires_at > now()`, "upload")
}

func TestAPartsSourceIDStaysForTheOtherParts(t *testing.T) {
	t.Parallel()
	r := newRig(t, ordersChannel)
	r.send("orders/store", "file#0", "", order(ann, "1", "skip"))
	r.send("orders/store", "file#1", "", order(bob, "1", "skip"))
	r.await("orders/store", counts{Filtered: 2})
	if receipt := r.erase(ann, false); receipt.State() != "done" || receipt.SharedIDs != 1 {
		t.Errorf("the receipt is %+v", receipt)
	}
	r.wantRows(`SELECT source_id FROM sluice.known_id WHERE source_id LIKE 'file%' AND expires_at > now() ORDER BY 1`, "file#0\nfile#1")
}
