-- The book's other tables. GnuCash would create them itself, but the gate lets nobody change the schema.
INSERT INTO versions VALUES
    ('budgets', 1), ('budget_amounts', 1), ('prices', 3), ('transactions', 4), ('splits', 5), ('slots', 4),
    ('recurrences', 2), ('schedxactions', 1), ('lots', 2), ('billterms', 2), ('customers', 2), ('employees', 2),
    ('entries', 4), ('invoices', 4), ('jobs', 1), ('orders', 1), ('taxtables', 2), ('taxtable_entries', 3);

CREATE TABLE billterms (
    guid varchar(32) PRIMARY KEY, name text, description text, refcount int, invisible int, parent varchar(32), type text,
    duedays int, discountdays int, discount_num bigint, discount_denom bigint, cutoff int
);
CREATE TABLE budget_amounts (
    id serial PRIMARY KEY, budget_guid varchar(32), account_guid varchar(32), period_num int, amount_num bigint,
    amount_denom bigint
);
CREATE TABLE budgets (guid varchar(32) PRIMARY KEY, name text, description text, num_periods int);
CREATE TABLE customers (
    guid varchar(32) PRIMARY KEY, name text, id text, notes text, active int, discount_num bigint, discount_denom bigint,
    credit_num bigint, credit_denom bigint, currency varchar(32), tax_override int, addr_name text, addr_addr1 text,
    addr_addr2 text, addr_addr3 text, addr_addr4 text, addr_phone text, addr_fax text, addr_email text, shipaddr_name text,
    shipaddr_addr1 text, shipaddr_addr2 text, shipaddr_addr3 text, shipaddr_addr4 text, shipaddr_phone text,
    shipaddr_fax text, shipaddr_email text, terms varchar(32), tax_included int, taxtable varchar(32)
);
CREATE TABLE employees (
    guid varchar(32) PRIMARY KEY, username text, id text, language text, acl text, active int, currency varchar(32),
    ccard_guid varchar(32), workday_num bigint, workday_denom bigint, rate_num bigint, rate_denom bigint, addr_name text,
    addr_addr1 text, addr_addr2 text, addr_addr3 text, addr_addr4 text, addr_phone text, addr_fax text, addr_email text
);
CREATE TABLE entries (
    guid varchar(32) PRIMARY KEY, date timestamp, date_entered timestamp, description text, action text, notes text,
    quantity_num bigint, quantity_denom bigint, i_acct varchar(32), i_price_num bigint, i_price_denom bigint,
    i_discount_num bigint, i_discount_denom bigint, invoice varchar(32), i_disc_type text, i_disc_how text, i_taxable int,
    i_taxincluded int, i_taxtable varchar(32), b_acct varchar(32), b_price_num bigint, b_price_denom bigint,
    bill varchar(32), b_taxable int, b_taxincluded int, b_taxtable varchar(32), b_paytype int, billable int,
    billto_type int, billto_guid varchar(32), order_guid varchar(32)
);
CREATE TABLE gnclock (hostname text, pid int);
CREATE TABLE invoices (
    guid varchar(32) PRIMARY KEY, id text, date_opened timestamp, date_posted timestamp, notes text, active int,
    currency varchar(32), owner_type int, owner_guid varchar(32), terms varchar(32), billing_id text, post_txn varchar(32),
    post_lot varchar(32), post_acc varchar(32), billto_type int, billto_guid varchar(32), charge_amt_num bigint,
    charge_amt_denom bigint
);
CREATE TABLE jobs (
    guid varchar(32) PRIMARY KEY, id text, name text, reference text, active int, owner_type int, owner_guid varchar(32)
);
CREATE TABLE lots (guid varchar(32) PRIMARY KEY, account_guid varchar(32), is_closed int);
CREATE TABLE orders (
    guid varchar(32) PRIMARY KEY, id text, notes text, reference text, active int, date_opened timestamp,
    date_closed timestamp, owner_type int, owner_guid varchar(32)
);
CREATE TABLE prices (
    guid varchar(32) PRIMARY KEY, commodity_guid varchar(32), currency_guid varchar(32), date timestamp, source text,
    type text, value_num bigint, value_denom bigint
);
CREATE TABLE recurrences (
    id serial PRIMARY KEY, obj_guid varchar(32), recurrence_mult int, recurrence_period_type text,
    recurrence_period_start date, recurrence_weekend_adjust text
);
CREATE TABLE schedxactions (
    guid varchar(32) PRIMARY KEY, name text, enabled int, start_date date, end_date date, last_occur date, num_occur int,
    rem_occur int, auto_create int, auto_notify int, adv_creation int, adv_notify int, instance_count int,
    template_act_guid varchar(32)
);
CREATE TABLE slots (
    id serial PRIMARY KEY, obj_guid varchar(32), name text, slot_type int, int64_val bigint, string_val text,
    double_val float, timespec_val timestamp, guid_val varchar(32), numeric_val_num bigint, numeric_val_denom bigint,
    gdate_val date
);
CREATE TABLE splits (
    guid varchar(32) PRIMARY KEY, tx_guid varchar(32), account_guid varchar(32), memo text, action text,
    reconcile_state text, reconcile_date timestamp, value_num bigint, value_denom bigint, quantity_num bigint,
    quantity_denom bigint, lot_guid varchar(32)
);
CREATE TABLE taxtable_entries (
    id serial PRIMARY KEY, taxtable varchar(32), account varchar(32), amount_num bigint, amount_denom bigint, type int
);
CREATE TABLE taxtables (guid varchar(32) PRIMARY KEY, name text, refcount bigint, invisible int, parent varchar(32));
CREATE TABLE transactions (
    guid varchar(32) PRIMARY KEY, currency_guid varchar(32), num text, post_date timestamp, enter_date timestamp,
    description text
);
