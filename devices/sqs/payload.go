package sqs

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
)

// Payload holds a receiver's settings for bodies that are wrapped, or kept
// elsewhere. Embed it, add its payloadProblems to Validate's, and give each
// received message to [Payload.unpack].
type Payload struct {
	UnwrapSNS bool     `yaml:"unwrap_sns" doc:"Take the message out of an SNS notification's envelope. Other bodies stay as they are."`
	S3Buckets []string `yaml:"s3_buckets" doc:"The buckets from which the extended client's pointers are read. With none, a pointer stays as it is."`
	S3Access
}

func (p Payload) payloadProblems() problems {
	var found problems
	found.checkS3(p.S3Access, "s3_buckets", p.S3Buckets...)
	return found
}

// unpack makes a channel's message of one that c received: it is [toMessage],
// then the SNS envelope, then the S3 pointer, whose object may have maxBody bytes.
//
// With an error it returns the message as it was received. A
// [devices.Permanent] error means that this one message can never be read.
// Any other is a *[fault] of S3 or of the set-up, which a later try may not meet.
//
// Reading an object can take a minute, so keep the message hidden meanwhile.
func (p Payload) unpack(ctx context.Context, c *client, in types.Message, maxBody devices.Size) (*devices.Message, error) {
	m := toMessage(in, c.fifo)
	var err error
	if p.UnwrapSNS {
		err = unwrapSNS(m)
	}
	if err == nil && len(p.S3Buckets) > 0 {
		err = p.follow(ctx, c, m, maxBody)
	}
	if err != nil {
		return toMessage(in, c.fifo), err
	}
	return m, nil
}

// expectedSize is the size of a message's body once it is unpacked, by its sender's word if it is in S3.
func (p Payload) expectedSize(in types.Message, maxBody devices.Size) devices.Size {
	size := devices.Size(len(aws.ToString(in.Body)))
	if len(p.S3Buckets) == 0 {
		return size
	}
	m := toMessage(in, false)
	if p.UnwrapSNS {
		_ = unwrapSNS(m) // unpack reports a damaged envelope
	}
	stated, _ := strconv.ParseInt(cmp.Or(m.Meta[sizeAttribute].Data, m.Meta[legacySizeName].Data), 10, 64) // 0 if there is none
	return max(size, min(devices.Size(stated), maxBody))
}

// follow replaces a pointer with the body that it points to.
func (p Payload) follow(ctx context.Context, c *client, m *devices.Message, maxBody devices.Size) error {
	if m.Meta[sizeAttribute].Data == "" && m.Meta[legacySizeName].Data == "" {
		return nil
	}
	at, ok := decodePointer(m.Body())
	if !ok {
		return devices.Permanent(fmt.Errorf("the message is marked with %s, but its body is not a pointer to S3", sizeAttribute))
	}
	if !slices.Contains(p.S3Buckets, at.Bucket) {
		return devices.Permanent(fmt.Errorf("the body is in the bucket %.100q, which s3_buckets does not list", at.Bucket))
	}
	body, err := c.getObject(ctx, p.S3Access, at, maxBody)
	if hasClass(err, badMessage) {
		return devices.Permanent(err)
	} else if err != nil {
		return err
	}
	m.SetBody(body)
	delete(m.Meta, sizeAttribute)
	delete(m.Meta, legacySizeName)
	addFacts(m.Meta, map[string]string{"sqs_s3_bucket": at.Bucket, "sqs_s3_key": at.Key})
	return nil
}

// An envelope is what SNS sends to a queue without raw delivery.
type envelope struct {
	Type, MessageID, TopicARN, Subject, Timestamp string
	Message                                       *string
	MessageAttributes                             map[string]struct{ Type, Value string }
}

// unwrapSNS leaves m as raw delivery would have, and adds the envelope's facts.
func unwrapSNS(m *devices.Message) error {
	var e envelope
	// A value of the wrong type is an error that leaves the other fields filled.
	err := json.Unmarshal(m.Body(), &e)
	switch {
	case e.Type != "Notification" || e.TopicARN == "":
		return nil
	case err != nil || e.Message == nil:
		return devices.Permanent(errors.New("the SNS envelope is damaged: its Message and the values of its MessageAttributes must be text"))
	}
	for _, name := range slices.Sorted(maps.Keys(e.MessageAttributes)) {
		a := e.MessageAttributes[name]
		attribute := types.MessageAttributeValue{DataType: &a.Type, StringValue: &a.Value}
		if strings.HasPrefix(a.Type, "Binary") {
			if attribute.BinaryValue, err = base64.StdEncoding.DecodeString(a.Value); err != nil {
				return devices.Permanent(fmt.Errorf("the SNS envelope is damaged: its binary attribute %.100q is not base64", name))
			}
		}
		m.Meta[name] = toValue(attribute)
	}
	m.SetBody([]byte(*e.Message))
	m.JoinTrace(devices.TraceInMeta(m.Meta))
	addFacts(m.Meta, map[string]string{
		"sns_message_id": e.MessageID, "sns_topic_arn": e.TopicARN, "sns_subject": e.Subject, "sns_timestamp": e.Timestamp,
	})
	return nil
}

// addFacts adds those that are not empty, and leaves a sender's attribute of the same name.
func addFacts(meta devices.Metadata, facts map[string]string) {
	for name, text := range facts {
		if _, taken := meta[name]; !taken && text != "" {
			meta[name] = devices.Text(text)
		}
	}
}
