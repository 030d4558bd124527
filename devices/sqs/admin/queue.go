package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"golang.org/x/sync/errgroup"

	"github.com/sluice-engine/sluice/devices/sqs"
)

const (
	// MaxListed is the most queues in one page.
	MaxListed     = 1000
	defaultListed = 50
	// describeConcurrency is how many queues of a page are described at once.
	describeConcurrency = 8
)

var queuePrefixPattern = regexp.MustCompile(`^[\w.-]{0,80}$`)

// QueueInfo describes a queue. If the credentials may not read its attributes,
// Details is nil and Error is set.
type QueueInfo struct {
	Name string `json:"name"`
	URL  string `json:"url"`
	// Type is "standard" or "fifo".
	Type  string `json:"type"`
	Error string `json:"error,omitempty"`
	*Details
}

// Details are a queue's attributes.
type Details struct {
	ARN   string `json:"arn"`
	Depth Depth  `json:"depth"`
	// Encryption is "none", "sqs" for SQS's own keys, or "kms".
	Encryption string `json:"encryption"`
	KMSKey     string `json:"kms_key,omitempty"`
	// RedrivePolicy is nil if the queue has no dead-letter queue.
	RedrivePolicy *RedrivePolicy `json:"redrive_policy"`
	// DeadLetterSources names the queues that send their dead letters here. Only
	// [Browser.Show] requests them. It is nil if that request failed.
	DeadLetterSources []string `json:"dead_letter_sources,omitzero"`

	VisibilitySeconds int       `json:"visibility_seconds"`
	DelaySeconds      int       `json:"delay_seconds"`
	RetentionSeconds  int       `json:"retention_seconds"`
	MaxMessageBytes   int       `json:"max_message_bytes"`
	ContentDedup      bool      `json:"content_dedup"`
	CreatedAt         time.Time `json:"created_at,omitzero"`
}

// Depth has SQS's estimates of how many messages a queue holds.
type Depth struct {
	Visible  int `json:"visible"`
	InFlight int `json:"in_flight"`
	Delayed  int `json:"delayed"`
}

// A RedrivePolicy says where a message goes once it has been received too often.
type RedrivePolicy struct {
	Queue       string `json:"queue"`
	ARN         string `json:"arn"`
	MaxReceives int    `json:"max_receives"`
}

// A Listing asks for a page of queues. Each field may be zero.
type Listing struct {
	Prefix, Cursor string
	Limit          int
}

// A QueuePage is the answer to a [Listing]. The last page has no cursor.
type QueuePage struct {
	Queues     []QueueInfo `json:"queues"`
	NextCursor string      `json:"next_cursor"`
}

// List describes a page of the queues in the credentials' account. A server
// that does not support paging returns all of them.
func (b *Browser) List(ctx context.Context, l Listing) (QueuePage, error) {
	if l.Limit < 0 || l.Limit > MaxListed {
		return QueuePage{}, browseErrorf(ErrInvalid, "the limit is 1 to %d queues, not %d", MaxListed, l.Limit)
	}
	if !queuePrefixPattern.MatchString(l.Prefix) {
		return QueuePage{}, browseErrorf(ErrInvalid, "no queue's name can begin with %.100q; a prefix is plain text, without wildcards", l.Prefix)
	}
	in := &awssqs.ListQueuesInput{MaxResults: new(int32(cmp.Or(l.Limit, defaultListed)))}
	if l.Prefix != "" {
		in.QueueNamePrefix = &l.Prefix
	}
	if l.Cursor != "" {
		in.NextToken = &l.Cursor
	}
	var out *awssqs.ListQueuesOutput
	account := queue{b.client.QueueAt("")}
	err := account.call(ctx, actionList, func(ctx context.Context, api *awssqs.Client, _ *string) (err error) {
		out, err = api.ListQueues(ctx, in)
		return err
	})
	if err != nil {
		return QueuePage{}, err
	}
	page := QueuePage{Queues: make([]QueueInfo, len(out.QueueUrls)), NextCursor: aws.ToString(out.NextToken)}
	if page.NextCursor != "" && page.NextCursor == l.Cursor {
		return QueuePage{}, browseErrorf(ErrUnavailable, "the server's list of queues does not advance from one page to the next")
	}
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(describeConcurrency)
	for i, url := range out.QueueUrls {
		calls.Go(func() (err error) {
			q := &page.Queues[i]
			*q, err = queue{b.client.QueueAt(url)}.describe(ctx)
			switch {
			case errors.Is(err, ErrNoQueue): // SQS lists a deleted queue for up to a minute
				q.Name = ""
			case errors.Is(err, ErrDenied):
				q.Error = err.Error()
			default:
				return err
			}
			return nil
		})
	}
	if err := calls.Wait(); err != nil {
		return QueuePage{}, err
	}
	page.Queues = slices.DeleteFunc(page.Queues, func(q QueueInfo) bool { return q.Name == "" })
	slices.SortFunc(page.Queues, func(a, b QueueInfo) int { return strings.Compare(a.Name, b.Name) })
	return page, nil
}

// Show describes one queue. It receives no message, since each receive counts
// toward a redrive limit.
func (b *Browser) Show(ctx context.Context, name string) (QueueInfo, error) {
	c, err := b.queue(name)
	if err != nil {
		return QueueInfo{}, err
	}
	q, err := c.describe(ctx)
	if err != nil {
		return QueueInfo{}, err
	}
	// The other details are still useful if this call fails.
	q.DeadLetterSources, _ = c.deadLetterSources(ctx)
	return q, nil
}

func (c queue) describe(ctx context.Context) (QueueInfo, error) {
	q := QueueInfo{Name: c.Name(), Type: "standard"}
	if c.IsFIFO() {
		q.Type = "fifo"
	}
	err := c.call(ctx, actionAttributes, func(ctx context.Context, api *awssqs.Client, url *string) error {
		out, err := api.GetQueueAttributes(ctx, &awssqs.GetQueueAttributesInput{
			QueueUrl: url, AttributeNames: []types.QueueAttributeName{types.QueueAttributeNameAll},
		})
		if err != nil {
			return err
		}
		q.Details = toDetails(out.Attributes)
		if q.ARN == "" {
			return errors.New("the reply has no ARN")
		}
		return nil
	})
	q.URL = c.URL()
	return q, err
}

func toDetails(attributes map[string]string) *Details {
	number := func(name string) int {
		// Some servers give times with a fraction. A missing attribute counts as
		// zero.
		n, _ := strconv.ParseFloat(attributes[name], 64)
		return int(n)
	}
	d := &Details{
		ARN: attributes["QueueArn"],
		Depth: Depth{
			Visible:  number("ApproximateNumberOfMessages"),
			InFlight: number("ApproximateNumberOfMessagesNotVisible"),
			Delayed:  number("ApproximateNumberOfMessagesDelayed"),
		},
		Encryption:        "none",
		KMSKey:            attributes["KmsMasterKeyId"],
		VisibilitySeconds: number("VisibilityTimeout"),
		DelaySeconds:      number("DelaySeconds"),
		RetentionSeconds:  number("MessageRetentionPeriod"),
		MaxMessageBytes:   number("MaximumMessageSize"),
		ContentDedup:      strings.EqualFold(attributes["ContentBasedDeduplication"], "true"),
	}
	if d.KMSKey != "" {
		d.Encryption = "kms"
	} else if strings.EqualFold(attributes["SqsManagedSseEnabled"], "true") {
		d.Encryption = "sqs"
	}
	if created := number("CreatedTimestamp"); created > 0 {
		d.CreatedAt = time.Unix(int64(created), 0).UTC()
	}
	var policy struct {
		ARN         string      `json:"deadLetterTargetArn"`
		MaxReceives json.Number `json:"maxReceiveCount"` // quoted or not
	}
	err := json.Unmarshal([]byte(attributes["RedrivePolicy"]), &policy)
	if err == nil && policy.ARN != "" {
		n, _ := strconv.Atoi(policy.MaxReceives.String())
		d.RedrivePolicy = &RedrivePolicy{Queue: nameInARN(policy.ARN), ARN: policy.ARN, MaxReceives: n}
	}
	return d
}

func nameInARN(arn string) string { return arn[strings.LastIndexByte(arn, ':')+1:] }

// deadLetterSources returns the names of up to [MaxListed] queues whose dead letters come to this one.
func (c queue) deadLetterSources(ctx context.Context) (names []string, err error) {
	err = c.call(ctx, actionListSources, func(ctx context.Context, api *awssqs.Client, url *string) error {
		out, err := api.ListDeadLetterSourceQueues(ctx, &awssqs.ListDeadLetterSourceQueuesInput{QueueUrl: url})
		if err != nil {
			return err
		}
		names = make([]string, len(out.QueueUrls))
		for i, source := range out.QueueUrls {
			names[i] = sqs.QueueName(source)
		}
		slices.Sort(names)
		return nil
	})
	return names, err
}
