// Package sqs has the devices for Amazon SQS: sqs-listen, sqs-receive, sqs-send
// and sqs-delete.
//
// # The path of a received message
//
// Read these files in this order:
//
//   - listen.go opens sqs-listen and starts its receivers (receiver_pool.go).
//     scaler.go decides how many.
//   - receiver.go polls SQS, has the messages stored, and then deletes them.
//   - intake.go emits the messages, and turns each verdict into a status.
//   - received.go keeps messages hidden, and deletes or releases them by status.
//
// sqs-receive (receive.go) uses the same intake. sqs-send starts in sender.go.
//
// Every call to AWS goes through a client (client.go). The client gives the call
// a deadline, and converts its error to a fault (fault.go): a class that says
// how to respond, and a text for the operator.
//
// # Invariants
//
//   - A message is deleted from SQS only after the channel has stored it.
//   - A message that the channel cannot take now stays hidden and is retried
//     from memory. Releasing it would count toward the queue's redrive limit,
//     and an outage would then move it to the dead-letter queue.
//   - If a message of a FIFO group is not stored, the later messages of that
//     group in the same receive are not deleted either.
//   - No renewal of a batch is running when the batch is released.
//   - At a stop, messages are released only when the listener has no receive open.
//   - A batch entry has succeeded only if SQS's reply lists it as successful.
//   - Two messages of one key or FIFO group never share a send request.
//
// # Goroutines
//
// Run of sqs-listen starts these, and waits for them before it returns:
//
//   - One receiver for each unit of concurrency, or as many as the scaler asks for.
//   - For each receiver, one that deletes the previous batch.
//   - For a fixed single receiver, one that stores buffered receives
//     (store_buffer.go).
//   - One for each batch that waits for an S3 bucket (bucket_retrier.go).
//
// These run until the device's Close, which waits for them:
//
//   - If stored messages are left in SQS, one that renews them with a limited
//     number of parallel calls, and one for each queue that loads its open
//     receipts (backlog_renewer.go).
//   - In sqs-receive, one for each batch that waits for the next run
//     (carry_over.go).
//
// In addition, startRenewing runs one goroutine from a batch's first renewal
// until it is stopped. sqs-send and sqs-delete start no goroutines.
//
// # Locks
//
// connection, clientPool, receiverPool, health, backlogRenewer, carryOver,
// spareObjects and sizeLimit each have one mutex for their own fields. No code
// takes one of them while it has another. connection keeps its mutex while it
// loads the AWS settings, and health keeps its mutex while it calls
// [devices.Env.Health]. None of them is locked during a call to SQS or S3.
//
// listener.polling guards no fields. Each receive locks it for reading, so that
// a stop can wait for the open receives.
//
// A receivedBatch has no lock. One goroutine owns it at a time, and a renewal
// reads only the fields that do not change while it runs.
package sqs
