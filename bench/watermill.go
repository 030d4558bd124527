package main

import (
	"context"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5/pgxpool"
)

const topic = "bench"

type watermillQueue struct {
	*rig
	ledger     *ledger
	pool       *pgxpool.Pool
	publisher  *wsql.Publisher
	subscriber *wsql.Subscriber
}

// watermill commits its offset once for each batch that it reads. Its bodies
// are bytea, which spares it the check of its default type, JSON.
func (r *rig) watermill(batch int) opener {
	return func(ctx context.Context) (subject, error) {
		pool, url, err := r.pool(ctx)
		if err != nil {
			return subject{}, err
		}
		q, db := &watermillQueue{rig: r, ledger: newLedger(1), pool: pool}, wsql.BeginnerFromPgx(pool)
		schema := wsql.DefaultPostgreSQLSchema{SubscribeBatchSize: batch, GeneratePayloadType: func(string) string { return "BYTEA" }}
		if q.publisher, err = wsql.NewPublisher(db, wsql.PublisherConfig{SchemaAdapter: schema}, watermill.NopLogger{}); err != nil {
			return subject{}, err
		}
		q.subscriber, err = wsql.NewSubscriber(db, wsql.SubscriberConfig{
			SchemaAdapter: schema, OffsetsAdapter: wsql.DefaultPostgreSQLOffsetsAdapter{}, PollInterval: time.Millisecond,
		}, watermill.NopLogger{})
		if err != nil {
			return subject{}, err
		}
		return subject{q, q.ledger, url}, q.subscriber.SubscribeInitialize(topic)
	}
}

func (q *watermillQueue) put(_ context.Context, from, to int) error {
	messages := make([]*message.Message, 0, to-from)
	for n := from; n < to; n++ {
		messages = append(messages, message.NewMessage(sourceID(), q.corpus.body(n)))
	}
	return q.publisher.Publish(topic, messages...)
}

func (q *watermillQueue) start(ctx context.Context) error {
	messages, err := q.subscriber.Subscribe(context.WithoutCancel(ctx), topic)
	if err != nil {
		return err
	}
	var consuming sync.WaitGroup
	consuming.Go(func() {
		for m := range messages {
			q.ledger.deliver(number([]byte(m.Payload)))
			m.Ack()
		}
	})
	q.later(func() error { defer consuming.Wait(); return q.subscriber.Close() })
	return nil
}

func (q *watermillQueue) finished(ctx context.Context, n int) (done bool, err error) {
	err = q.pool.QueryRow(ctx, `SELECT offset_acked = $1 FROM watermill_offsets_`+topic, n).Scan(&done)
	return done, err
}
