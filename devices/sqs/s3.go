package sqs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/awsconfig"
	"github.com/sluice-engine/sluice/internal/network/urltext"
)

// The names that Amazon's SQS Extended Client uses for a pointer to S3, and for
// the attribute that marks a message as a pointer.
const (
	pointerClass       = "software.amazon.payloadoffloading.PayloadS3Pointer"
	legacyPointerClass = "com.amazon.sqs.javamessaging.MessageS3Pointer"
	sizeAttribute      = "ExtendedPayloadSize"
	legacySizeName     = "SQSLargePayloadSize"
)

const (
	// transferTime is added to the call time-out for an upload or download.
	transferTime = 50 * time.Second
	maxKeyLength = 1024
	// codeTooLarge is the code of the fault for an object above the limit.
	codeTooLarge = "EntityTooLarge"
)

// S3Access holds the settings that say where large bodies are kept.
type S3Access struct {
	S3Endpoint string `yaml:"s3_endpoint" doc:"The URL of a server to use in place of Amazon S3. The setting endpoint does not apply to S3."`
	S3Region   string `yaml:"s3_region" doc:"The bucket's region, if it is not the queue's."`
}

// checkS3 checks the S3 endpoint, the region and the bucket names. key is the
// setting that has the buckets.
func (p *problems) checkS3(a S3Access, key string, buckets ...string) {
	for _, bucket := range buckets {
		if !awsconfig.IsBucket(bucket) {
			p.add(key, "%q is not a bucket's name, which is %s", bucket, awsconfig.BucketRule)
		}
	}
	*p = append(*p, awsconfig.EndpointProblems("s3_endpoint", a.S3Endpoint)...)
	*p = append(*p, awsconfig.RegionProblems("s3_region", a.S3Region)...)
}

// api returns an S3 client. Creating one is cheap.
func (a S3Access) api(s *session) *s3.Client { return s.S3(a.S3Endpoint, a.S3Region) }

// A pointer is sent in place of a body that is stored in S3.
type pointer struct {
	Bucket string `json:"s3BucketName"`
	Key    string `json:"s3Key"`
}

func (p pointer) String() string { return fmt.Sprintf("s3://%s/%s", p.Bucket, p.Key) }

// encode returns the body that the extended client would send.
func (p pointer) encode() string {
	body, _ := json.Marshal([]any{pointerClass, p}) // strings always encode
	return string(body)
}

func decodePointer(body []byte) (p pointer, ok bool) {
	var name string
	parts := [2]any{&name, &p}
	if err := json.Unmarshal(body, &parts); err != nil {
		return p, false
	}
	if name != pointerClass && name != legacyPointerClass {
		return p, false
	}
	// On a server that normalizes paths, a key with ".." could reach another bucket.
	return p, p.Key != "" && len(p.Key) <= maxKeyLength && !urltext.HasParentSegment(p.Key)
}

// getObject reads an object of at most limit bytes.
func (c *client) getObject(ctx context.Context, a S3Access, p pointer, limit devices.Size) (body []byte, err error) {
	err = c.withSession(ctx, actionGetObject, transferTime, func(ctx context.Context, s *session) *fault {
		out, err := a.api(s).GetObject(ctx, &s3.GetObjectInput{Bucket: &p.Bucket, Key: &p.Key})
		if err != nil {
			return s3Fault(actionGetObject, p, err)
		}
		defer out.Body.Close()
		size := aws.ToInt64(out.ContentLength)
		if size <= int64(limit) {
			buffer := bytes.NewBuffer(make([]byte, 0, max(size, 0)+bytes.MinRead))
			_, err = buffer.ReadFrom(io.LimitReader(out.Body, int64(limit)+1))
			body = buffer.Bytes()
		}
		if max(size, int64(len(body))) > int64(limit) {
			text := fmt.Sprintf("the body at %s is over the server's limit of %d bytes", p, limit)
			return &fault{class: badMessage, action: actionGetObject, code: codeTooLarge, text: text}
		}
		return s3Fault(actionGetObject, p, err)
	})
	return body, err
}

func isTooLarge(err error) bool {
	f, ok := errors.AsType[*fault](err)
	return ok && f.code == codeTooLarge
}

func (c *client) putObject(ctx context.Context, a S3Access, p pointer, body []byte) error {
	return c.withSession(ctx, actionPutObject, transferTime, func(ctx context.Context, s *session) *fault {
		_, err := a.api(s).PutObject(ctx, &s3.PutObjectInput{Bucket: &p.Bucket, Key: &p.Key, Body: bytes.NewReader(body)})
		return s3Fault(actionPutObject, p, err)
	})
}

// s3Fault is [toFault] for S3. The class is badMessage only if the fault
// concerns this one object.
func s3Fault(a action, p pointer, err error) *fault {
	f := toFault(a, err)
	if f == nil {
		return nil
	}
	switch f.code {
	case "NoSuchKey", "InvalidObjectState", "KeyTooLongError", "InvalidURI":
		f.text = fmt.Sprintf("the body at %s cannot be read (%s); it may have expired or been deleted", p, f.code)
		f.class = badMessage
		return f
	case codeTooLarge, codeRequestTooLarge:
		f.text = fmt.Sprintf("the body is too large for the S3 bucket %s (%s)", p.Bucket, cmp.Or(f.serverText, f.code))
		f.class = badMessage
		return f
	case "NoSuchBucket", "NotFound":
		f.text = fmt.Sprintf("it does not exist; create it, or correct its name or s3_endpoint (%s)", f.serverText)
		f.class = badBucket
	case "PermanentRedirect", "MovedPermanently", "TemporaryRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException":
		f.text = fmt.Sprintf("it is in another region; set s3_region (%s)", f.serverText)
		f.class = badBucket
	case "AllAccessDisabled":
		f.class = badBucket
	case "InvalidAccessKeyId", "InvalidToken":
		f.text = fmt.Sprintf("the AWS credentials were refused (%s); renew or correct them", f.code)
		f.class = unauthenticated
	}
	// Without permission to list the bucket, S3 also answers AccessDenied for a
	// missing object. That answer names s3:ListBucket or no action, so only an
	// answer that names our action is about the whole bucket.
	actionDenied := f.class == accessDenied && strings.Contains(f.serverText, string(a))
	if f.class == badKMSKey || actionDenied {
		f.class = badBucket
	}
	if f.class != temporary && f.class != unauthenticated && f.class != badBucket {
		f.class = misconfigured
	}
	f.text = "S3 bucket " + p.Bucket + ": " + f.text
	return f
}
