// Package erasure stores the erasures of people, and runs each in steps that any node can take.
//
// [Step] runs one step in one commit with the erasure's position, so no step is lost or done twice.
// An erasure passes these phases (step.go):
//
//  1. It lists the messages that have the value in the field, and then their relatives, in the table erasure_item (find.go, relative.go).
//     [DryRun] does only this, and rolls back. An erasure also collects the longer values that contain its value (others.go).
//  2. It applies the earlyRules. Then it removes the messages, or erases their content (remove.go).
//  3. It waits until no node has an attempt of them in flight, and every node has stored its buffered events (wait.go).
//  4. It reports the other messages that have the value (other_messages.go), and scrubs the other tables (scrub.go, rules.go).
//  5. It looks for messages again. If some have arrived or have ceased to wait, it repeats from phase 2, up to maxRounds.
//
// An erasure never changes a message that it has not listed. It deletes a row of another table by its link to a listed
// message, or by an equal key. What only may be the person's stays, and is reported.
//
// A removal deletes a waiting message without its queue's owner. The owner's later settle finds no
// row, and so stores neither the result nor any successor.
//
// A new column that can hold a message's content needs a rule in rules.go. A test lists all columns, and fails without one.
package erasure
