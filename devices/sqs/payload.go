package sqs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/sluice-engine/sluice/devices"
)

// PayloadOptions holds a receiver's settings for bodies that are wrapped by SNS
// or stored in S3.
type PayloadOptions struct {
	UnwrapSNS bool     `yaml:"unwrap_sns" doc:"Takes the body and attributes out of an SNS notification, and adds the metadata sns_topic_arn, sns_message_id, sns_timestamp and sns_subject. Other bodies stay as they are. The signature is not checked, and no URL is fetched."`
	S3Buckets []string `yaml:"s3_buckets" doc:"The buckets from which the extended client's pointers are read. With none, a pointer stays as it is. The object replaces the body, and the metadata gains sqs_s3_bucket and sqs_s3_key."`
	S3Access
}

func (p PayloadOptions) payloadProblems() problems {
	var found problems
	found.checkS3(p.S3Access, "s3_buckets", p.S3Buckets...)
	return found
}

// unpack converts a message that c received. It calls [toMessage], removes the
// SNS envelope, and replaces an S3 pointer with its object, which may have at
// most maxBody bytes.
//
// With an error, it returns the message as it was received. A
// [devices.Permanent] error means that this message can never be read. Any
// other error is a *[fault] of S3 or of the configuration, and a later try may
// succeed.
//
// Reading an object can take a minute, so the caller must keep the message
// hidden.
func (p PayloadOptions) unpack(ctx context.Context, c *client, in types.Message, maxBody devices.Size) (*devices.Message, error) {
	m := toMessage(in, c.fifo)
	var err error
	if p.UnwrapSNS {
		err = unwrapSNS(m)
	}
	if err == nil && len(p.S3Buckets) > 0 {
		err = p.resolvePointer(ctx, c, m, maxBody)
	}
	if err != nil {
		return toMessage(in, c.fifo), err
	}
	return m, nil
}

// expectedSize estimates the size of the unpacked body. For a body in S3 it
// uses the size that the sender declared.
func (p PayloadOptions) expectedSize(in types.Message, maxBody devices.Size) devices.Size {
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

// resolvePointer replaces an S3 pointer with the body that it points to.
func (p PayloadOptions) resolvePointer(ctx context.Context, c *client, m *devices.Message, maxBody devices.Size) error {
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
	addMeta(m.Meta, map[string]string{"sqs_s3_bucket": at.Bucket, "sqs_s3_key": at.Key})
	return nil
}

// addMeta adds the values that are not empty. It does not replace a sender's
// attribute of the same name.
func addMeta(meta devices.Metadata, values map[string]string) {
	for name, text := range values {
		if _, taken := meta[name]; !taken && text != "" {
			meta[name] = devices.Text(text)
		}
	}
}
