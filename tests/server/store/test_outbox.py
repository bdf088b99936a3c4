from tunery_server.store import outbox


def test_of_two_managers_that_find_an_entry_due_one_sends_it(manager):
    with manager.database.write() as tx:
        outbox.add(tx, "chat", "uid", "failed", {})
    with manager.database.write() as tx:
        entry = outbox.next_entry(tx, "chat")
        assert [outbox.claim(tx, entry, holder, 100) for holder in "ab"] == [True, False]
        assert [outbox.renew(tx, entry, holder, -1) for holder in "ab"] == [True, False]
        assert outbox.claim(tx, entry, "b", 100)
        outbox.release(tx, entry, "a", "the first manager wakes up, and has failed")
        assert (outbox.next_entry(tx, "chat").failures, outbox.renew(tx, entry, "b", 100)) == (0, True)
