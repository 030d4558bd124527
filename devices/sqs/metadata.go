package sqs

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

// sqs-delete identifies a message by this metadata, so a sender's attribute
// cannot replace it.
const (
	metaMessageID = "sqs_message_id"
	metaQueue     = "sqs_queue"
)

// toMessage converts a received SQS message to a channel's message.
func toMessage(in types.Message, fifo bool) *devices.Message {
	m := devices.NewMessage([]byte(aws.ToString(in.Body)))
	m.SourceID = aws.ToString(in.MessageId)
	if fifo {
		m.Key = groupID(in)
	}
	m.Meta = make(devices.Metadata, len(in.MessageAttributes)+6)
	set := func(name string, value devices.Value) {
		if value.Data != "" {
			m.Meta[name] = value
		}
	}
	set(metaMessageID, devices.Text(m.SourceID))
	set("sqs_group_id", devices.Text(groupID(in)))
	set("sqs_dedup_id", devices.Text(in.Attributes["MessageDeduplicationId"]))
	set("sqs_sequence_number", devices.Number(in.Attributes["SequenceNumber"]))
	set("sqs_receive_count", devices.Number(in.Attributes["ApproximateReceiveCount"]))
	set(traceHeader, devices.Text(in.Attributes[traceHeader]))
	if ms, err := strconv.ParseInt(in.Attributes["SentTimestamp"], 10, 64); err == nil {
		set("sqs_sent_at", devices.Text(time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05.000Z")))
	}
	// The sender's attributes are set last, so they replace metadata of the same
	// name.
	for name, a := range in.MessageAttributes {
		m.Meta[name] = toValue(a)
	}
	formats.SetCharset(m, "UTF-8") // SQS carries characters, whatever the text declares
	m.JoinTrace(devices.TraceInMeta(m.Meta))
	return m
}

func groupID(m types.Message) string { return m.Attributes["MessageGroupId"] }

// isDeadLetter reports whether a redrive policy has moved m here from another
// queue. It had the same id there.
func isDeadLetter(m types.Message) bool { return m.Attributes["DeadLetterQueueSourceArn"] != "" }

// receiveCount returns how often m has been received, or zero if SQS did not say.
func receiveCount(m types.Message) int {
	n, _ := strconv.Atoi(m.Attributes["ApproximateReceiveCount"])
	return n
}

// longestWait returns the longest time that one of the messages was in SQS before
// its first receive. Both times are from SQS's clock. The wait counts as long
// if they do not show it: for a redelivery, or if a server leaves them out.
func longestWait(messages []types.Message) (longest time.Duration) {
	for _, m := range messages {
		sent, sentErr := strconv.ParseInt(m.Attributes["SentTimestamp"], 10, 64)
		received, receivedErr := strconv.ParseInt(m.Attributes["ApproximateFirstReceiveTimestamp"], 10, 64)
		if sentErr != nil || receivedErr != nil || receiveCount(m) > 1 {
			return math.MaxInt64
		}
		longest = max(longest, time.Duration(received-sent)*time.Millisecond)
	}
	return longest
}

// totalSize returns the size of the messages' bodies and attributes.
func totalSize(messages []types.Message) devices.Size {
	size := 0
	for _, m := range messages {
		size += len(aws.ToString(m.Body))
		for _, a := range m.MessageAttributes {
			size += len(aws.ToString(a.StringValue)) + len(a.BinaryValue)
		}
	}
	return devices.Size(size)
}

// newestCopies removes duplicates from a receive. It keeps the newest copy,
// because only the newest receipt handle can delete the message.
func newestCopies(messages []types.Message) []types.Message {
	unique := make([]types.Message, 0, len(messages))
	for _, m := range messages {
		i := slices.IndexFunc(unique, func(u types.Message) bool {
			return u.MessageId != nil && m.MessageId != nil && *u.MessageId == *m.MessageId
		})
		if i < 0 {
			unique = append(unique, m)
		} else if receiveCount(m) >= receiveCount(unique[i]) {
			unique[i] = m
		}
	}
	return unique
}

func toValue(a types.MessageAttributeValue) devices.Value {
	base, label, _ := strings.Cut(aws.ToString(a.DataType), ".")
	value := devices.Text(aws.ToString(a.StringValue))
	switch base {
	case "Binary":
		value = devices.Binary(a.BinaryValue)
	case "Number":
		value.Type = devices.TypeNumber
	}
	value.Label = label
	return value
}

// toAttribute is the reverse of toValue. JSON is sent as a string.
func toAttribute(v devices.Value) types.MessageAttributeValue {
	a := types.MessageAttributeValue{StringValue: &v.Data}
	dataType := "String"
	switch v.Type {
	case devices.TypeBinary:
		a = types.MessageAttributeValue{BinaryValue: []byte(v.Data)}
		dataType = "Binary"
	case devices.TypeNumber:
		dataType = "Number"
	}
	if v.Label != "" {
		dataType += "." + v.Label
	}
	a.DataType = &dataType
	return a
}
