"""The queries for DuckDB. Where the specification leaves ties open, a key is added to the order."""

QUERIES = {
    1: """
        select l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
            sum(l_extendedprice * (1 - l_discount)), sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)),
            avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*)
        from lineitem where l_shipdate <= date '1998-09-02' group by 1, 2 order by 1, 2""",
    2: """
        with offers as (
            from part join partsupp on ps_partkey = p_partkey join supplier on s_suppkey = ps_suppkey
                join nation on n_nationkey = s_nationkey join region on r_regionkey = n_regionkey
            where p_size = 15 and p_type like '%BRASS' and r_name = 'EUROPE')
        select s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment from offers
        qualify ps_supplycost = min(ps_supplycost) over (partition by p_partkey)
        order by s_acctbal desc, n_name, s_name, p_partkey limit 100""",
    3: """
        select l_orderkey, sum(l_extendedprice * (1 - l_discount)) revenue, o_orderdate, o_shippriority
        from customer join orders on o_custkey = c_custkey join lineitem on l_orderkey = o_orderkey
        where c_mktsegment = 'BUILDING' and o_orderdate < date '1995-03-15' and l_shipdate > date '1995-03-15'
        group by all order by revenue desc, o_orderdate, l_orderkey limit 10""",
    4: """
        select o_orderpriority, count(*)
        from orders semi join lineitem on l_orderkey = o_orderkey and l_commitdate < l_receiptdate
        where o_orderdate >= date '1993-07-01' and o_orderdate < date '1993-10-01' group by 1 order by 1""",
    5: """
        select n_name, sum(l_extendedprice * (1 - l_discount)) revenue
        from customer join orders on o_custkey = c_custkey join lineitem on l_orderkey = o_orderkey
            join supplier on s_suppkey = l_suppkey and s_nationkey = c_nationkey
            join nation on n_nationkey = s_nationkey join region on r_regionkey = n_regionkey
        where r_name = 'ASIA' and o_orderdate >= date '1994-01-01' and o_orderdate < date '1995-01-01'
        group by 1 order by revenue desc""",
    6: """
        select sum(l_extendedprice * l_discount) from lineitem
        where l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'
            and l_discount between 0.05 and 0.07 and l_quantity < 24""",
    7: """
        select seller.n_name, buyer.n_name, year(l_shipdate), sum(l_extendedprice * (1 - l_discount))
        from lineitem join supplier on s_suppkey = l_suppkey join orders on o_orderkey = l_orderkey
            join customer on c_custkey = o_custkey join nation seller on seller.n_nationkey = s_nationkey
            join nation buyer on buyer.n_nationkey = c_nationkey
        where l_shipdate between date '1995-01-01' and date '1996-12-31'
            and (seller.n_name = 'FRANCE' and buyer.n_name = 'GERMANY'
                or seller.n_name = 'GERMANY' and buyer.n_name = 'FRANCE')
        group by 1, 2, 3 order by 1, 2, 3""",
    8: """
        select year(o_orderdate), sum(if(seller.n_name = 'BRAZIL', l_extendedprice * (1 - l_discount), 0))
            / sum(l_extendedprice * (1 - l_discount))
        from lineitem join part on p_partkey = l_partkey join supplier on s_suppkey = l_suppkey
            join orders on o_orderkey = l_orderkey join customer on c_custkey = o_custkey
            join nation buyer on buyer.n_nationkey = c_nationkey
            join region on r_regionkey = buyer.n_regionkey
            join nation seller on seller.n_nationkey = s_nationkey
        where r_name = 'AMERICA' and p_type = 'ECONOMY ANODIZED STEEL'
            and o_orderdate between date '1995-01-01' and date '1996-12-31'
        group by 1 order by 1""",
    9: """
        select n_name, year(o_orderdate), sum(l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity)
        from lineitem join part on p_partkey = l_partkey join supplier on s_suppkey = l_suppkey
            join partsupp on ps_partkey = l_partkey and ps_suppkey = l_suppkey
            join orders on o_orderkey = l_orderkey join nation on n_nationkey = s_nationkey
        where p_name like '%green%' group by 1, 2 order by 1, 2 desc""",
    10: """
        select c_custkey, c_name, sum(l_extendedprice * (1 - l_discount)) revenue, c_acctbal, n_name,
            c_address, c_phone, c_comment
        from customer join orders on o_custkey = c_custkey join lineitem on l_orderkey = o_orderkey
            join nation on n_nationkey = c_nationkey
        where o_orderdate >= date '1993-10-01' and o_orderdate < date '1994-01-01' and l_returnflag = 'R'
        group by all order by revenue desc, c_custkey limit 20""",
    # The specification's fraction, 0.0001 over the scale factor, is one over the number of suppliers.
    11: """
        with stock as (
            select ps_partkey, sum(ps_supplycost * ps_availqty) worth
            from partsupp join supplier on s_suppkey = ps_suppkey join nation on n_nationkey = s_nationkey
            where n_name = 'GERMANY' group by 1)
        from stock where worth > (select sum(worth) from stock) / (select count(*) from supplier)
        order by worth desc, ps_partkey""",
    12: """
        select l_shipmode, count_if(o_orderpriority in ('1-URGENT', '2-HIGH')),
            count_if(o_orderpriority not in ('1-URGENT', '2-HIGH'))
        from orders join lineitem on l_orderkey = o_orderkey
        where l_shipmode in ('MAIL', 'SHIP') and l_shipdate < l_commitdate and l_commitdate < l_receiptdate
            and l_receiptdate >= date '1994-01-01' and l_receiptdate < date '1995-01-01'
        group by 1 order by 1""",
    13: """
        with counts as (
            select count(o_orderkey) placed
            from customer left join orders
                on o_custkey = c_custkey and o_comment not like '%special%requests%'
            group by c_custkey)
        select placed, count(*) from counts group by 1 order by 2 desc, 1 desc""",
    14: """
        select 100 * sum(if(p_type like 'PROMO%', l_extendedprice * (1 - l_discount), 0))
            / sum(l_extendedprice * (1 - l_discount))
        from lineitem join part on p_partkey = l_partkey
        where l_shipdate >= date '1995-09-01' and l_shipdate < date '1995-10-01'""",
    15: """
        with sales as (
            select l_suppkey, sum(l_extendedprice * (1 - l_discount)) revenue from lineitem
            where l_shipdate >= date '1996-01-01' and l_shipdate < date '1996-04-01' group by 1)
        select s_suppkey, s_name, s_address, s_phone, revenue
        from supplier join sales on l_suppkey = s_suppkey
        where revenue = (select max(revenue) from sales) order by 1""",
    16: """
        select p_brand, p_type, p_size, count(distinct ps_suppkey)
        from partsupp join part on p_partkey = ps_partkey
            anti join supplier on s_suppkey = ps_suppkey and s_comment like '%Customer%Complaints%'
        where p_brand <> 'Brand#45' and p_type not like 'MEDIUM POLISHED%'
            and p_size in (49, 14, 23, 45, 19, 3, 36, 9)
        group by 1, 2, 3 order by 4 desc, 1, 2, 3""",
    17: """
        select coalesce(sum(l_extendedprice), 0) / 7 from lineitem join part on p_partkey = l_partkey
        where p_brand = 'Brand#23' and p_container = 'MED BOX'
            and l_quantity < (select 0.2 * avg(l_quantity) from lineitem where l_partkey = p_partkey)""",
    18: """
        with large as (select l_orderkey, sum(l_quantity) units from lineitem group by 1 having units > 300)
        select c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, units
        from large join orders on o_orderkey = l_orderkey join customer on c_custkey = o_custkey
        order by o_totalprice desc, o_orderdate, o_orderkey limit 100""",
    19: """
        select coalesce(sum(l_extendedprice * (1 - l_discount)), 0)
        from lineitem join part on p_partkey = l_partkey
        where l_shipmode in ('AIR', 'AIR REG') and l_shipinstruct = 'DELIVER IN PERSON' and (
            p_brand = 'Brand#12' and p_container in ('SM CASE', 'SM BOX', 'SM PACK', 'SM PKG')
                and l_quantity between 1 and 11 and p_size between 1 and 5
            or p_brand = 'Brand#23' and p_container in ('MED BAG', 'MED BOX', 'MED PKG', 'MED PACK')
                and l_quantity between 10 and 20 and p_size between 1 and 10
            or p_brand = 'Brand#34' and p_container in ('LG CASE', 'LG BOX', 'LG PACK', 'LG PKG')
                and l_quantity between 20 and 30 and p_size between 1 and 15)""",
    20: """
        with surplus as (
            select ps_suppkey from partsupp semi join part on p_partkey = ps_partkey and p_name like 'forest%'
            where ps_availqty > (
                select 0.5 * sum(l_quantity) from lineitem
                where l_partkey = ps_partkey and l_suppkey = ps_suppkey
                    and l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'))
        select s_name, s_address
        from supplier join nation on n_nationkey = s_nationkey semi join surplus on ps_suppkey = s_suppkey
        where n_name = 'CANADA' order by 1""",
    21: """
        select s_name, count(*)
        from lineitem late join supplier on s_suppkey = late.l_suppkey
            join orders on o_orderkey = late.l_orderkey join nation on n_nationkey = s_nationkey
        where n_name = 'SAUDI ARABIA' and o_orderstatus = 'F' and late.l_receiptdate > late.l_commitdate
            and exists (from lineitem other
                where other.l_orderkey = late.l_orderkey and other.l_suppkey <> late.l_suppkey)
            and not exists (from lineitem other
                where other.l_orderkey = late.l_orderkey and other.l_suppkey <> late.l_suppkey
                    and other.l_receiptdate > other.l_commitdate)
        group by 1 order by 2 desc, 1 limit 100""",
    22: """
        with chosen as (
            select c_custkey, c_phone[:2] country, c_acctbal from customer
            where country in ('13', '31', '23', '29', '30', '18', '17'))
        select country, count(*), sum(c_acctbal) from chosen anti join orders on o_custkey = c_custkey
        where c_acctbal > (select avg(c_acctbal) from chosen where c_acctbal > 0) group by 1 order by 1""",
}
