"""Makes a book with a bank account and an expense account."""

import sys

import gnucash

# The book is filled before it has a store, which would refuse it in parts.
session = gnucash.Session()
book = session.book
root = book.get_root_account()
for name, kind in ("Bank", gnucash.ACCT_TYPE_BANK), ("Supplies", gnucash.ACCT_TYPE_EXPENSE):
    account = gnucash.Account(book)
    account.SetName(name)
    account.SetType(kind)
    account.SetCommodity(book.get_table().lookup("CURRENCY", "USD"))
    root.append_child(account)
session.begin(sys.argv[1], gnucash.SessionOpenMode.SESSION_NEW_STORE)
session.save()
session.end()
