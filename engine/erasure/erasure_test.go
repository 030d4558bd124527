package erasure_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

const (
	ordersChannel = `
name: orders
devices:
- {name: store, type: queue, fields: {customer: .customer}, order_by: .customer, concurrency: 4, dedup: {key: '.customer + "/" + .id'}}
- {name: partner, type: partner}
- {name: sent, type: queue}
`
	holdsChannel = `
name: holds
devices:
- {name: store, type: queue, fields: {customer: .customer}, order_by: .customer, concurrency: 4, on_error: hold}
- {name: partner, type: partner}
`
	batchesChannel = `
name: batches
devices:
- {name: files, type: queue}
- {name: both, type: branch, match: all, routes: [{to: rows/whole}, {to: archive/store}]}
`
	rowsChannel = `
name: rows
devices:
- {name: whole, type: queue}
- {name: lines, type: split, by: lines, on_complete: reports/store}
- {name: parts, type: queue, fields: {customer: .customer}}
- {name: partner, type: partner}
`
	reportsChannel = "name: reports\ndevices:\n- {name: store, type: queue}\n"
	archiveChannel = "name: archive\ndevices:\n- {name: store, type: queue}\n"
	retiredChannel = "name: retired\ndevices:\n- {name: store, type: queue, fields: {customer: .customer}}\n"
)

// plantedRows puts the value where only devices, alerts or older versions would put it.
const plantedRows = `
	INSERT INTO sluice.audit (actor, token, address, action, path, detail, outcome) VALUES
		('olga', '', '::1', 'export messages', '/export', 'jsonl: field.customer=ann.zyxwvut%40example.com', 'done'),
		('olga', '', '::1', 'view', '/keys/Ann.ZYXWVUT@EXAMPLE.COM', 'key "ann.zyxwvut\u0040example.com"', 'done');
	INSERT INTO sluice.receipt VALUES (now() + '1 day', false, 'origin', 'sqs/ANN', 'handle');
	INSERT INTO sluice.journal VALUES (0, now() + '1 day', 1, 'key', 'v1', '[{"email":"ANN"}]');
	INSERT INTO sluice.masked_claim VALUES (99, 1, 'ANN/[redacted]');
	INSERT INTO sluice.probe VALUES (99, 2, 1, 'ANN', 'partner', '');
	INSERT INTO sluice.wish (queue_id, message_id, attempts, skip, erases, entry)
		SELECT 99, min(id), 0, false, false, E'{"o":"retry","r":"for ANN"}\n' FROM sluice.message WHERE key = 'bob@example.com';
	INSERT INTO sluice.halt (channel, part, halted_by, reason) VALUES ('gone', 'source', 'olga', 'ANN complains');
	INSERT INTO sluice.poll (queue_id, waiting, last_error) VALUES (99, 'for ANN', 'the row of ANN is invalid');
	INSERT INTO sluice.device_streak VALUES ('gone', 'partner', 'failed', 1, now(), now(), 1, 'no to ANN', false);
	INSERT INTO sluice.device_fault VALUES ('gone', 'partner', 1, 'one', now(), 'no to ANN');
	INSERT INTO sluice.stall VALUES (99, 1, now(), '[{"text":"stuck","cause":"at \"ANN\""}]');
	INSERT INTO sluice.alert (queue_id, name, serial, condition, active_at, id, summary) VALUES (99, 'a', 1, 'c', now(), 'i', 'no to ANN');
	INSERT INTO sluice.notice (queue_id, destination, content, failure, due_at)
		VALUES (99, 'hook', '{"summary":"no to ANN"}', '400: ANN', now() + '1 day');
	UPDATE sluice.split SET file_name = 'orders of ANN.csv'`

// fillEveryState gives a customer a message in each state that needs no pause.
func (r *rig) fillEveryState(customer string) (errored string) {
	r.t.Helper()
	for _, do := range []string{"pass", "skip", "later"} {
		r.send("orders/store", customer+" "+do, "", order(customer, do, do))
	}
	r.send("orders/store", "", "", order(customer, "pass", "duplicate"))
	r.send("holds/store", "", "", order(customer, "1", "refuse"))
	r.send("holds/store", "", "", order(customer, "2", "pass"))
	r.send("retired/store", "", "", order(customer, "1", "pass"))
	return r.send("orders/store", "", "", order(customer, "refused", "refuse"))
}

func TestAfterAnErasureADumpHasTheValueNowhere(t *testing.T) {
	t.Parallel()
	kept := []string{ordersChannel, holdsChannel, batchesChannel, rowsChannel, reportsChannel, archiveChannel}
	r := newRig(t, append(kept, retiredChannel)...)
	ctx := t.Context()
	r.must(r.queue("retired/store").Pause(ctx, "olga", "until "+ann+" answers"))
	errored := r.fillEveryState(ann)
	r.fillEveryState(bob)
	shelved := r.send("orders/store", "", "", order(" "+strings.ToUpper(ann), "shelved", "refuse"))
	purged := r.send("orders/store", "purged/"+ann, "", order(ann, "purged", "skip"))
	// The file is large enough to be compressed.
	file := order(bob, strings.Repeat("long", 20_000), "pass") + "\n" + order(ann, "row", "pass") + "\n" + order(ann, "row", "later")
	r.send("batches/files", ann+".jsonl", "", file)
	r.await("orders/store", counts{Processed: 2, Filtered: 5, Delayed: 2, Errored: 3})
	r.await("archive/store", counts{Processed: 1})
	r.await("rows/parts", counts{Processed: 2, Delayed: 1})
	r.await("holds/store", counts{Errored: 2, Queued: 2})

	r.act("orders/store", operate.BulkAction{Action: record.Shelve, IDs: []string{shelved}, Note: "asked by " + ann, Token: "for " + ann})
	r.act("orders/store", operate.BulkAction{Action: record.Purge, IDs: []string{purged}})
	byEverything := record.Filter{State: record.Errored, Key: ann, Fields: map[string]string{"customer": ann}, Contains: []byte(ann), Reason: ann}
	r.act("orders/store", operate.BulkAction{Action: record.Copy, To: "archive/store", Filter: &byEverything})
	_, err := r.queue("orders/store").Send(ctx, operate.Draft{CopyOf: errored, Body: []byte(`{"id":"edited","mail":"` + ann + `"}`)})
	r.must(err)
	r.must(r.queue("orders/store").PauseKey(ctx, ann, "olga", "on request"))
	r.must(r.queue("orders/store").PauseKey(ctx, bob, "olga", "not to be confused with "+ann))
	r.send("orders/store", "", "", order(ann, "paused", "pass"))
	r.send("orders/store", "", "", order(bob, "paused", "pass"))
	r.await("orders/sent", counts{Processed: 3})
	r.await("orders/store", counts{Queued: 2, Delayed: 2, Processed: 3, Filtered: 4, Errored: 1, Shelved: 2})
	r.await("archive/store", counts{Processed: 2})

	r.Stop()
	r.log.Reset() // it has the operator's note on the pause
	setup := r.Setup
	setup.Channels = kept
	r.Node = enginetest.Start(t, setup)
	r.exec(strings.ReplaceAll(plantedRows, "ANN", ann))
	// Earlier versions stored some large bodies whole.
	r.exec(`
		WITH rest AS (DELETE FROM sluice.piece WHERE id IN (SELECT id FROM sluice.message WHERE fields <> '') RETURNING *)
		UPDATE sluice.message m SET body = body || (SELECT string_agg(bytes, '' ORDER BY start) FROM rest WHERE id = m.id)
		WHERE id IN (SELECT id FROM rest)`)
	before := r.tablesWithValue()
	for table := range strings.FieldsSeq("message pending outcome piece field arrival paused_key job event audit split queue receipt journal") {
		if !strings.Contains(before, "sluice."+table+":") {
			t.Errorf("the value was not planted in %s", table)
		}
	}
	const ofBob = `fields LIKE '%bob@%' OR key LIKE 'bob@%'`
	othersBefore := r.rows(wholeRowsSQL(ofBob))

	allBefore := r.rows(wholeRowsSQL("true"))
	dryRun, err := r.Erasures.DryRun(ctx, request("  ann.zyxwvut@EXAMPLE.com ", true))
	r.must(err)
	r.wantRows(wholeRowsSQL("true"), allBefore)
	r.wantRows(`SELECT id::text FROM sluice.erasure UNION SELECT message_id::text FROM sluice.erasure_item`, "")

	receipt := r.erase("  ann.zyxwvut@EXAMPLE.com ", true)
	r.wantReceipt(receipt, "done",
		"archive/store processed 1 1 0",
		"batches/files processed 0 1 0",
		"holds/store queued 1 0 0",
		"holds/store errored 1 0 0",
		"orders/sent processed 2 0 0",
		"orders/store queued 1 0 0",
		"orders/store delayed 1 0 0",
		"orders/store processed 2 0 0",
		"orders/store filtered 2 0 0",
		"orders/store shelved 2 0 0",
		"retired/store queued 1 0 0",
		"rows/parts delayed 1 0 0",
		"rows/parts processed 1 0 0",
		"rows/whole processed 0 1 0")
	if !slices.Equal(dryRun.Counts, receipt.Counts) {
		t.Errorf("the dry run counted\n%s", describe(dryRun))
	}
	undeclared := []string{"archive/store", "batches/files", "orders/sent", "rows/whole"}
	if !slices.Equal(dryRun.Undeclared, undeclared) || !slices.Contains(receipt.Undeclared, "orders/sent") {
		t.Errorf("the queues without the field are %q and %q", dryRun.Undeclared, receipt.Undeclared)
	}
	r.wantErased()
	r.wantRows(wholeRowsSQL(ofBob), othersBefore)
	r.wantRows(`SELECT key || ': ' || reason FROM sluice.paused_key`, bob+": not to be confused with [erased]")
	r.wantRows(`SELECT concat_ws(' ', parts, stored, purged, purged_filtered, purged_errored, file_name) FROM sluice.split`,
		"3 3 2 1 0 orders of [erased].csv")
	r.await("reports/store", counts{Processed: 1})
	if jobs, _, err := r.Jobs(ctx, false, 0, ""); err != nil || len(jobs) != 3 || jobs[0].Filter.Key != "[erased]" {
		t.Errorf("the jobs are %+v (%v)", jobs, err)
	}

	// The person's key is neither held nor paused, and the dedup key is free.
	r.send("holds/store", "", "", order(ann, "3", "pass"))
	r.await("holds/store", counts{Processed: 1, Errored: 1, Queued: 1})
	r.send("orders/store", "", "", order(ann, "pass", "pass"))
	r.await("orders/sent", counts{Processed: 2})
}

func TestWithoutWaitingAnErasureLeavesWaitingMessagesAndSaysSo(t *testing.T) {
	t.Parallel()
	r := newRig(t, ordersChannel)
	r.send("orders/store", "", "", order(ann, "1", "pass"))
	r.await("orders/sent", counts{Processed: 1})
	r.must(r.queue("orders/store").PauseKey(t.Context(), ann, "olga", ""))
	waiting := r.send("orders/store", ann, "", order(ann, "2", "pass"))
	before := r.rows(wholeRowsSQL("id = " + waiting))
	dryRun, err := r.Erasures.DryRun(t.Context(), request(ann, false))
	r.must(err)

	receipt := r.erase(ann, false)
	r.wantReceipt(receipt, "incomplete", "orders/sent processed 1 0 0", "orders/store queued 0 0 1", "orders/store processed 1 0 0")
	if !slices.Equal(dryRun.Counts, receipt.Counts) || fmt.Sprint(receipt.Kept) != "map[dedup keys:1 paused keys:1 source ids:1]" {
		t.Errorf("the dry run counted\n%s\nand the erasure kept %v", describe(dryRun), receipt.Kept)
	}
	r.wantRows(wholeRowsSQL("id = "+waiting), before)

	r.must(r.queue("orders/store").ResumeKey(t.Context(), ann))
	r.await("orders/sent", counts{Processed: 1})
	r.wantReceipt(r.erase(ann, false), "done", "orders/sent processed 1 0 0", "orders/store processed 1 0 0")
	r.wantErased()
}

func TestAShortValueDamagesNothingElse(t *testing.T) {
	t.Parallel()
	r := newRig(t, ordersChannel, archiveChannel)
	r.send("orders/store", "of-12", "", order("12", "a", "refuse"))
	r.send("orders/store", "12", "", order("123", "12", "refuse"))
	r.send("orders/store", "112", "", order("112", "b", "pass"))
	r.send("archive/store", "12", "12", "12")
	r.await("orders/store", counts{Errored: 2, Processed: 1})
	r.await("orders/sent", counts{Processed: 1})
	r.await("archive/store", counts{Processed: 1})
	for _, key := range []string{"12", "123", "1-12"} {
		r.must(r.queue("orders/store").PauseKey(t.Context(), key, "olga", "for 12 days"))
	}
	r.exec(`
		INSERT INTO sluice.audit (actor, token, address, action, path, detail, outcome)
		SELECT 'olga', '', '10.0.0.12', 'act', '/messages/12', detail, 'done'
		FROM unnest('{"job 12: Purge 12 messages", "field.customer=123", "field.customer=12"}'::text[]) detail;
		INSERT INTO sluice.source_state VALUES (1, '{"cursor":12}')`)
	others := wholeRowsSQL(`fields <> '{"customer":"12"}'`)
	before := r.rows(others)

	receipt := r.erase("12", true)
	r.wantReceipt(receipt, "done", "orders/store errored 1 0 0")
	if !receipt.Short {
		t.Error("the receipt does not say that the value is short")
	}
	r.wantRows(others, before)
	r.wantRows(`SELECT source_id FROM sluice.arrival WHERE message_id NOT IN (SELECT id FROM sluice.message)`, "")
	r.wantRows(`SELECT key || ' ' || reason FROM sluice.paused_key ORDER BY key`, "1-12 for 12 days\n123 for 12 days")
	r.wantRows(`SELECT path || ' ' || detail FROM sluice.audit ORDER BY id`,
		"/messages/12 job 12: Purge 12 messages\n/messages/12 field.customer=123\n/messages/12 field.customer=[erased]")
	r.wantRows(`SELECT attributes ->> 'reason' FROM sluice.event WHERE text LIKE 'the partner%' ORDER BY attributes ->> 'reason' COLLATE "C"`,
		order("123", "12", "refuse")+"\n"+order("[erased]", "a", "refuse"))
	r.wantConsistent()
}

func TestALongNumberInAnotherPersonsMessageStays(t *testing.T) {
	t.Parallel()
	r := newRig(t, ordersChannel)
	r.send("orders/store", "", "", order("4711001", "a", "skip"))
	other := r.send("orders/store", "4711001", "", order("4711002", "4711001", "skip"))
	r.await("orders/store", counts{Filtered: 2})
	before := r.rows(wholeRowsSQL("id = " + other))
	r.wantReceipt(r.erase("4711001", false), "done", "orders/store filtered 1 0 0")
	r.wantRows(wholeRowsSQL("true"), before)
}

func TestWhatAnErasureMustNotChangeIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, ordersChannel, archiveChannel)
	broken := r.send("orders/store", "", "", `{"customer":"`+ann)
	undeclared := r.send("archive/store", "", "", order(ann, "1", "pass"))
	onlyInKey := r.send("archive/store", "of "+ann, ann, "nothing personal")
	r.await("orders/store", counts{Errored: 1})
	r.await("archive/store", counts{Processed: 2})
	r.must(r.queue("archive/store").Pause(t.Context(), "olga", ""))
	waiting := r.send("archive/store", "", ann, "nothing personal")
	r.exec(`INSERT INTO sluice.source_state VALUES (1, '{"cursor":"` + ann + `"}')`)
	unchanged := wholeRowsSQL("true")
	before := r.rows(unchanged)

	receipt := r.erase(ann, true)
	r.wantReceipt(receipt, "incomplete")
	slices.Sort(receipt.MentionIDs)
	if fmt.Sprint(receipt.MentionIDs) != fmt.Sprint([]string{broken, undeclared, onlyInKey, waiting}) || receipt.Mentions != 4 ||
		fmt.Sprint(receipt.Kept) != "map[positions of sources:1]" {
		t.Errorf("the receipt is %+v", receipt)
	}
	r.wantRows(unchanged, before)
	r.wantRows(`SELECT convert_from(value, 'UTF8') FROM sluice.source_state`, `{"cursor":"`+ann+`"}`)

	// The receipt's advice finishes the erasure.
	r.must(r.queue("archive/store").Resume(t.Context()))
	r.await("archive/store", counts{Processed: 3})
	r.act("orders/store", operate.BulkAction{Action: record.Purge, IDs: []string{broken}})
	r.act("archive/store", operate.BulkAction{Action: record.Purge, IDs: []string{undeclared, onlyInKey, waiting}})
	r.exec(`UPDATE sluice.source_state SET value = '{"cursor":"zoe"}'`)
	r.wantReceipt(r.erase(ann, true), "done")
	r.wantErased()
}

func TestTheValueIsReportedInEncodedTextsOfOtherMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t, ordersChannel)
	for id, meta := range map[string]devices.Value{"binary": {Type: devices.TypeBinary, Data: "from " + ann}, "text": devices.Text("abc")} {
		m := enginetest.Message(id, "", order(bob, id, "skip"))
		m.SetMeta("bytes", meta)
		_, _, err := r.queue("orders/store").Enqueue(t.Context(), m)
		r.must(err)
	}
	r.await("orders/store", counts{Filtered: 2})
	// One request had the messages of several people.
	batch := func(first string) string {
		return `{"d":"partner","o":"pass","req":{"body":{"b":"` + base64.StdEncoding.EncodeToString([]byte(first+" "+bob)) + `"}}}`
	}
	r.exec(`UPDATE sluice.outcome SET history = '` + batch(ann) + `' WHERE reason LIKE '%text%'`)

	before := r.rows(wholeRowsSQL("true"))

	receipt := r.erase(ann, false)
	if receipt.State() != "incomplete" || receipt.Mentions != 2 {
		t.Errorf("the receipt is %+v", receipt)
	}
	r.wantRows(wholeRowsSQL("true"), before)
}

func TestAWaitingAncestorIsErroredAndSaysWhy(t *testing.T) {
	t.Parallel()
	r := newRig(t, rowsChannel, reportsChannel)
	m := enginetest.Message("", ann, order(ann, "1", "pass")+"\n"+order(bob, "2", "pass"))
	m.SetMeta(record.FileNameEntry, devices.Text(ann+".jsonl"))
	file, _, err := r.queue("rows/whole").Enqueue(t.Context(), m)
	r.must(err)
	r.await("reports/store", counts{Processed: 1})
	r.must(r.queue("rows/whole").Pause(t.Context(), "olga", ""))
	r.act("rows/whole", operate.BulkAction{Action: record.Requeue, IDs: []string{file}})

	totals := r.dailyTotals()

	// Bob's part has the file's key and name, so it is reported.
	const ofBob = `fields LIKE '%bob@%'`
	before := r.rows(wholeRowsSQL(ofBob))
	receipt := r.erase(ann, true)
	r.wantReceipt(receipt, "incomplete", "reports/store processed 0 1 0", "rows/parts processed 1 0 0", "rows/whole queued 0 1 0")
	r.wantRows(wholeRowsSQL(ofBob), before)
	r.wantRows(`SELECT ARRAY[id]::text FROM sluice.message WHERE `+ofBob, fmt.Sprintf("{%d}", receipt.MentionIDs[0]))
	r.wantDailyTotals(totals)
	r.await("rows/whole", counts{Errored: 1})
	r.wantRows(`SELECT reason FROM sluice.outcome WHERE id = `+file, "its body was erased by erasure 1 before it was processed")
	r.act("rows/parts", operate.BulkAction{Action: record.Purge, IDs: []string{fmt.Sprint(receipt.MentionIDs[0])}})
	r.wantErased()
}

func TestAnErasureOfMoreThanOneStepTakesEverything(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
name: rows
devices:
- {name: whole, type: queue, fields: {customer: $key}}
- {name: lines, type: split, by: lines}
- {name: parts, type: queue, fields: {customer: .customer}}
`)
	r.must(r.queue("rows/parts").Pause(t.Context(), "olga", ""))
	r.send("rows/whole", "", ann, strings.Repeat(order(ann, "1", "pass")+"\n"+`{"address":"`+ann+`"}`+"\n", 550))
	r.await("rows/parts", counts{Queued: 1100})
	r.wantReceipt(r.erase(ann, true), "done", "rows/parts queued 1100 0 0", "rows/whole processed 1 0 0")
	r.wantErased()
}
