package erasure_test

import (
	"flag"
	"fmt"
	"testing"
	"time"
)

var storedMessages = flag.Int("stored-messages", 5000, "how many messages of 1 KB TestAnErasureReadsEveryMessageAndLogEntry stores")

func TestAnErasureReadsEveryMessageAndLogEntry(t *testing.T) {
	t.Parallel()
	r := newRig(t, ordersChannel)
	// Every 100th message is ann's. The last is bob's, and mentions her. The audit log is larger than one step reads.
	r.exec(fmt.Sprintf(`
		CREATE TEMPORARY TABLE made AS
		SELECT nextval('sluice.message_id') AS id, q.id AS queue_id, CASE WHEN n %% 100 = 1 THEN '%[2]s' ELSE n || '@example.com' END AS customer
		FROM generate_series(1, %[1]d) n, sluice.queue q WHERE q.name = 'store';
		INSERT INTO sluice.message (id, received_at, parent_id, trace_id, queue_id, size, hops, ahead, key, source, source_id, fields, meta, body)
		SELECT id, now(), 0, gen_random_uuid(), queue_id, 1000, 0, false, customer, '', '', json_build_object('customer', customer), '{}',
		       convert_to(rpad(CASE WHEN id = %[1]d THEN '%[2]s' ELSE customer END, 1000, ' an item'), 'UTF8') FROM made;
		INSERT INTO sluice.outcome (id, queue_id, state, turn, attempts, resends, full_size, device, reason, history, earlier)
		SELECT max(id), queue_id, 'processed', 1, 1, 0, 0, '', '', string_agg('', chr(30)), count(*) - 1 FROM made GROUP BY queue_id, id / 250;
		UPDATE sluice.watermark SET id = (SELECT max(id) FROM made) WHERE queue_id IN (SELECT queue_id FROM made);
		INSERT INTO sluice.field SELECT id, queue_id, 'customer', customer FROM made;
		INSERT INTO sluice.tally (queue_id, processed) SELECT queue_id, count(*) FROM made GROUP BY 1;
		INSERT INTO sluice.audit (actor, token, address, action, path, detail, outcome)
		SELECT 'olga', '', '', 'export', repeat('/a', 450), customer, 'done' FROM made LIMIT 5000`, *storedMessages, ann))

	began := time.Now()
	_, err := r.Erasures.DryRun(t.Context(), request(ann, false))
	r.must(err)
	t.Logf("the dry run took %s", time.Since(began))
	receipt := r.erase(ann, false)
	t.Logf("the erasure took %s", receipt.FinishedAt.Sub(receipt.CreatedAt))
	r.wantReceipt(receipt, "incomplete", fmt.Sprintf("orders/store processed %d 0 0", *storedMessages/100))
	if fmt.Sprint(receipt.MentionIDs) != fmt.Sprint([]int{*storedMessages}) || receipt.Scrubbed["audit entries"] != 50 {
		t.Errorf("the receipt is %+v", receipt)
	}
}
