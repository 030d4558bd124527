package localsqs

import (
	"crypto/sha256"
	"encoding/hex"
	"time"
)

type sendEntry struct {
	entryID
	MessageBody             string
	DelaySeconds            *int
	MessageAttributes       attributes
	MessageSystemAttributes attributes
	MessageGroupID          string
	MessageDeduplicationID  string
}

type sendRequest struct {
	QueueURL string
	sendEntry
}

type sendBatchRequest struct {
	QueueURL string
	Entries  []sendEntry
}

type sendResult struct {
	entryID
	MessageID                    string `json:"MessageId"`
	SequenceNumber               string `json:",omitempty"`
	MD5OfMessageBody             string
	MD5OfMessageAttributes       string `json:",omitempty"`
	MD5OfMessageSystemAttributes string `json:",omitempty"`
}

// A preparedSend is a send entry with its checksums and validation done. That work needs no queue, and so no lock.
type preparedSend struct {
	*content
	delay  *int
	result sendResult
	err    *apiError
}

func (e sendEntry) prepare() preparedSend {
	c := &content{
		body: e.MessageBody, bodyMD5: md5Hex([]byte(e.MessageBody)), attributes: e.MessageAttributes,
		traceHeader: e.MessageSystemAttributes["AWSTraceHeader"].StringValue,
		groupID:     e.MessageGroupID, dedupID: e.MessageDeduplicationID,
	}
	result := sendResult{
		entryID:                      e.entryID,
		MessageID:                    newID(),
		MD5OfMessageBody:             c.bodyMD5,
		MD5OfMessageAttributes:       e.MessageAttributes.digest(),
		MD5OfMessageSystemAttributes: e.MessageSystemAttributes.digest(),
	}
	return preparedSend{content: c, delay: e.DelaySeconds, err: c.check(), result: result}
}

func (s *Server) sendMessage(_ call, in sendRequest) (any, *apiError) {
	o := in.prepare()
	return s.withQueue(in.QueueURL, func(q *queue) (any, *apiError) {
		if f := q.requireIDs(o); f != nil {
			return nil, f
		}
		return q.accept(o)
	})
}

func (s *Server) sendMessageBatch(_ call, in sendBatchRequest) (any, *apiError) {
	if f := checkBatch(in.Entries); f != nil {
		return nil, f
	}
	prepared := make([]preparedSend, len(in.Entries))
	size := 0
	for i, e := range in.Entries {
		prepared[i] = e.prepare()
		size += prepared[i].size()
	}
	if size > maxMessageBytes {
		return nil, apiErrorf("BatchRequestTooLong", "A batch holds at most %d bytes, and this one has %d.", maxMessageBytes, size)
	}
	return s.withQueue(in.QueueURL, func(q *queue) (any, *apiError) {
		for _, o := range prepared {
			if f := q.requireIDs(o); f != nil {
				return nil, f
			}
		}
		out := newBatchReply()
		for _, o := range prepared {
			result, f := q.accept(o)
			out.add(o.result.entryID, result, f)
		}
		return out, nil
	})
}

// requireIDs checks the FIFO rules for which one invalid entry fails the whole batch.
func (q *queue) requireIDs(o preparedSend) *apiError {
	switch {
	case !q.fifo():
		return nil
	case o.groupID == "":
		return missing("MessageGroupId")
	case o.dedupID == "" && q.values[contentDedup] != "true":
		return invalidf("A FIFO queue without ContentBasedDeduplication needs a MessageDeduplicationId.")
	}
	return nil
}

func (q *queue) accept(o preparedSend) (sendResult, *apiError) {
	delay := q.number(delaySeconds)
	if o.delay != nil && !q.fifo() {
		delay = *o.delay
	}
	switch {
	case o.err != nil:
		return sendResult{}, o.err
	case o.size() > q.number(maximumSize):
		return sendResult{}, invalidf("A message must be shorter than %d bytes.", q.number(maximumSize))
	case delay < 0 || delay > maxDelaySeconds:
		return sendResult{}, invalidf("DelaySeconds is 0 to %d.", maxDelaySeconds)
	case q.fifo() && o.delay != nil && *o.delay != 0:
		return sendResult{}, invalidf("DelaySeconds is not valid for a message on a FIFO queue.")
	case !q.fifo() && o.dedupID != "":
		return sendResult{}, invalidf("MessageDeduplicationId is not valid on a standard queue.")
	}
	m := &message{content: o.content, id: o.result.MessageID, sentAt: q.now}
	if !q.fifo() {
		q.add(m, time.Duration(delay)*time.Second)
		return o.result, nil
	}

	if o.dedupID == "" {
		sum := sha256.Sum256([]byte(o.body))
		o.dedupID = hex.EncodeToString(sum[:])
	}
	key := o.dedupID
	if q.values[dedupScope] == "messageGroup" {
		key += " " + o.groupID
	}
	if earlier, repeated := q.sent.values[key]; repeated {
		o.result.MessageID = earlier.MessageID
		o.result.SequenceNumber = earlier.SequenceNumber
		return o.result, nil
	}
	q.add(m, time.Duration(delay)*time.Second)
	o.result.SequenceNumber = m.sequenceNumber()
	q.sent.put(key, o.result, q.now)
	return o.result, nil
}
