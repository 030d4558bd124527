package sqs

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// maxDoubtsInRow is how many messages in a row may have a doubtful failure.
	// The rest of the batch is then postponed.
	maxDoubtsInRow = 32
	// maxUnansweredInRow is the same limit for requests that get no answer.
	maxUnansweredInRow = 2
)

var errEarlierNotSent = errors.New("an earlier message of its key or FIFO group has not been sent")

// A dispatch sends one batch, and remembers the failures so far.
type dispatch struct {
	*sender
	// stopped has the scopes whose later messages must wait. failedKeys has the
	// keys of the messages that were tried and failed.
	stopped    map[orderScope]bool
	failedKeys map[string]bool
	// down has the queues for which a whole call failed. They get no more calls
	// in this batch. bucketDown is the same for S3.
	down       map[*client]error
	bucketDown error
	// sawDoubt is true once a message has had a doubtful failure or no answer.
	// The counts start again when a message passes.
	sawDoubt                     bool
	doubtsInRow, unansweredInRow int
}

// A sendRequest is the items that are sent in one call.
type sendRequest struct {
	items []*item
	bytes int
}

// sendRound packs the items of each queue into requests, in order, within SQS's
// limits on count and size. It then sends the requests.
func (d *dispatch) sendRound(ctx context.Context, round []*item) {
	var requests []*sendRequest
	open := map[*client]*sendRequest{}
	for _, p := range round {
		if slices.ContainsFunc(p.scopes(), func(scope orderScope) bool { return d.stopped[scope] }) {
			d.skip(p)
			continue
		}
		if p.err != nil {
			d.failed(p, p.err)
			continue
		}
		// If a message's last request got no answer, send it alone, in case it was
		// the cause.
		alone := p.message.Unanswered
		size := p.size()
		request := open[p.client]
		if request == nil || alone || len(request.items) == maxBatch || request.bytes+size > maxMessageBytes {
			request = new(sendRequest)
			open[p.client] = request
			requests = append(requests, request)
		}
		request.items = append(request.items, p)
		request.bytes += size
		if alone {
			delete(open, p.client)
		}
	}
	for _, request := range requests {
		d.send(ctx, request.items)
	}
}

// prepare uploads an item's body to S3 if necessary, and reports whether the
// item can be sent now. If not, it sets the item's result.
func (d *dispatch) prepare(ctx context.Context, p *item) bool {
	if d.doubtsInRow >= maxDoubtsInRow || d.unansweredInRow >= maxUnansweredInRow {
		d.skip(p)
		return false
	}
	err := d.down[p.client]
	if err == nil && p.object != nil && !p.stored && d.outside == nil {
		err = d.upload(ctx, p)
	}
	if err != nil {
		d.failed(p, err)
	}
	return err == nil
}

func (d *dispatch) upload(ctx context.Context, p *item) error {
	if d.bucketDown != nil {
		return d.bucketDown
	}
	err := p.client.putObject(ctx, d.config.S3Access, *p.object, p.content)
	p.stored = err == nil
	if !hasClass(err, badMessage) {
		d.bucketDown = err
	}
	return err
}

// send makes one request. All items are for the same queue.
func (d *dispatch) send(ctx context.Context, some []*item) {
	var items []*item
	var entries []outgoing
	for _, p := range some {
		ready := d.prepare(ctx, p)
		if ready {
			items = append(items, p)
			entries = append(entries, p.outgoing)
		}
	}
	if len(items) == 0 {
		return
	}
	c := items[0].client
	exchange := devices.Exchange{Request: "SendMessage " + c.name}
	if len(items) > 1 {
		exchange.Target = exchange.Request
		exchange.Request = "SendMessageBatch " + c.name
	}
	answers, err := c.send(ctx, entries)
	if f, failed := errors.AsType[*fault](err); failed {
		d.requestFailed(ctx, items, f, exchange)
		return
	}
	for i, p := range items {
		d.handleResponse(ctx, p, answers[i], exchange)
	}
}

// requestFailed handles the fault of a whole request.
func (d *dispatch) requestFailed(ctx context.Context, items []*item, f *fault, exchange devices.Exchange) {
	mayBeOneEntry := f.class == badMessage || (f.doubtful && f.action == actionSend)
	if f.unanswered {
		d.unansweredInRow++
	}
	if !mayBeOneEntry {
		d.down[items[0].client] = f
	}
	for _, p := range items {
		if mayBeOneEntry && !f.unanswered && len(items) > 1 {
			// One bad entry can fail a whole request. Send each alone to find it.
			d.resend(ctx, p, f)
			continue
		}
		d.handleResponse(ctx, p, sendResponse{err: f}, exchange)
		if f.unanswered && len(items) > 1 {
			// It is not known which entry was the cause, if any. Each is sent alone
			// in its next try.
			*p.result = devices.Cancel(devices.Unanswered(f))
		}
	}
}

// resend sends an item alone, after its request failed.
func (d *dispatch) resend(ctx context.Context, p *item, f *fault) {
	if f.mayHaveActed() && p.object != nil {
		p.stored = false
		d.offloadComposed(p)
	}
	d.send(ctx, []*item{p})
}

// mayHaveActed reports whether SQS may have taken a message in spite of the fault.
func (f *fault) mayHaveActed() bool {
	if f.action != actionSend {
		return false
	}
	return f.unanswered || (f.doubtful && f.class == temporary)
}

// handleResponse sets an item's result from SQS's response. If a smaller form
// of a refused message may be accepted, it sends that first.
func (d *dispatch) handleResponse(ctx context.Context, p *item, a sendResponse, exchange devices.Exchange) {
	// The body of an offloaded message went to S3 as it is.
	if p.object == nil && p.body != string(p.message.Body()) {
		exchange.Shown = []byte(p.body)
	}
	f, failed := errors.AsType[*fault](a.err)
	switch {
	case !failed:
		d.passed(p, a, exchange)
	case d.outside == nil && d.mayFitAsPointer(p, f):
		p.refusedSize = p.size()
		d.offloadComposed(p)
		d.resend(ctx, p, f)
	case d.outside == nil && f.class == badMessage && p.hasTrace():
		// The queue may have a lower size limit, which the message meets without the trace.
		p.dropTrace()
		d.resend(ctx, p, f)
	default:
		p.mayHaveArrived = f.mayHaveActed()
		exchange.Status = f.code
		p.message.Record(exchange)
		d.failed(p, f)
	}
}

func (d *dispatch) passed(p *item, a sendResponse, exchange devices.Exchange) {
	d.doubtsInRow, d.unansweredInRow = 0, 0
	if p.refusedSize > 0 {
		p.client.refusedSize.record(p.refusedSize)
	}
	exchange.Status = "200 OK"
	exchange.Reply, _ = json.Marshal(a) // strings always encode
	p.message.Record(exchange)

	var object pointer
	if p.object != nil {
		object = *p.object
	}
	// These names differ from sqs-listen's, so a channel from SQS to SQS keeps
	// both sets.
	meta := make(devices.Metadata, len(p.message.Meta)+4)
	maps.Copy(meta, p.message.Meta)
	for name, text := range map[string]string{
		"sqs_send_queue_url":  *p.client.url.Load(),
		"sqs_send_message_id": a.MessageID,
		"sqs_send_group_id":   p.groupID,
		"sqs_send_dedup_id":   p.dedupID,
		"sqs_send_s3_key":     object.Key,
	} {
		meta[name] = devices.Text(text)
		if text == "" {
			delete(meta, name)
		}
	}
	p.message.Meta = meta
	*p.result = devices.Pass()
}

// failed sets the result of an item that was not sent, and stops its scopes. A
// permanent failure does not stop the FIFO group. It does stop the key, because
// the engine decides what happens to a key after a failure.
func (d *dispatch) failed(p *item, err error) {
	*p.result = d.config.sendResult(p.message, err)
	if p.result.Outcome == devices.Passed {
		return
	}
	// A queue that is down gets no more calls, and its fault says nothing about
	// other queues, so it is not counted.
	if p.result.Doubtful && d.down[p.client] == nil {
		d.doubtsInRow++
	}
	if p.result.Doubtful {
		d.sawDoubt = true
	}
	d.failedKeys[p.message.Key] = p.message.Key != ""
	for _, scope := range p.scopes() {
		if scope.key != "" || !p.result.Permanent {
			d.stopped[scope] = true
		}
	}
}

// skip sets the result of an item that is not tried. After a doubtful failure,
// the item is postponed and not cancelled. A cancel would count as an outage of
// SQS and make the message wait, but the engine needs to send it to find out
// whether SQS works.
func (d *dispatch) skip(p *item) {
	*p.result = devices.Cancel(errEarlierNotSent)
	if d.sawDoubt && !d.failedKeys[p.message.Key] {
		*p.result = devices.Postpone()
	}
	for _, scope := range p.scopes() {
		d.stopped[scope] = true
	}
}
