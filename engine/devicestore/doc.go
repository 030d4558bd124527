// Package devicestore implements the durable state that the engine offers to devices: receipts, journals and the state of sources.
package devicestore
